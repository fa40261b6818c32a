#include "kube/files/documents.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "framework/support/input_error.h"

namespace berth {
namespace {

constexpr std::string_view kLogsStart = "\n==== START logs for ";
constexpr std::string_view kLogsEnd = "==== END logs for ";

std::size_t find_text(std::string_view text, std::string_view wanted) {
  const void* found = text.empty() ? nullptr : memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

// YAML may open with a brace too, but not with a quoted key.
bool starts_as_json(std::string_view text) {
  const std::size_t inside = text.find_first_not_of(" \t\r\n[{");
  return inside != std::string_view::npos && text[inside] == '"' &&
         text.substr(0, inside).find('{') != std::string_view::npos;
}

// The length of the log section at the start of `text`. A log may hold any bytes, and need not end with a newline.
std::size_t length_of_logs(std::string_view text, std::size_t line) {
  const std::string_view rest = text.substr(kLogsStart.size());
  const std::string end = std::string(kLogsEnd).append(rest.substr(0, rest.find_first_of("\r\n")));
  const std::size_t found = find_text(text, end);
  if (found == std::string_view::npos)
    throw InputError(fmt::format("{}: the file ends in the middle of a container's logs", line));
  return found + end.size();
}

}  // namespace

void read_documents(std::string_view text, const DocumentVisitor& visit) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const auto read = starts_as_json(text) ? read_json_documents : read_yaml_documents;
  std::size_t line = 1;
  const auto consume = [&](std::size_t bytes) {
    line += std::ranges::count(text.substr(0, bytes), '\n');
    text.remove_prefix(bytes);
  };
  for (std::size_t logs = 0; (logs = find_text(text, kLogsStart)) != std::string_view::npos;) {
    read(text.substr(0, logs), line, visit);
    consume(logs);
    consume(length_of_logs(text, line + 1));
  }
  read(text, line, visit);
}

}  // namespace berth
