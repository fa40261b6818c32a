#include "kube/files/documents.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "framework/support/input_error.h"

namespace berth {
namespace {

constexpr std::string_view kLogsStart = "\n==== START logs for ";
constexpr std::string_view kLogsEnd = "==== END logs for ";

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
  const std::size_t found = text.find(end);
  if (found == std::string_view::npos)
    throw InputError(fmt::format("{}: the file ends in the middle of a container's logs", line));
  return found + end.size();
}

// Names what pasting or an editor has left in the document that holds the line. Empty if there is none.
std::string name_stray_text(std::string_view text, std::size_t faulty_line, bool is_bad_yaml) {
  std::string found;
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::string_view content = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(content.size() + 1, text.size()));
    if (content.starts_with("---") && line > faulty_line) break;
    if (content.starts_with("---") && line < faulty_line) found.clear();
    const bool is_comment = content.find('#') == content.find_first_not_of(' ');
    if (!found.empty() || is_comment || line + 2 < faulty_line) continue;
    if (content.find("\xC2\xA0") != std::string_view::npos)
      found = fmt::format("; line {} has a no-break space (U+00A0), so type a plain space there", line);
    if (is_bad_yaml && line == faulty_line && content.find('\t') < content.find_first_not_of(" \t-"))
      found = fmt::format("; line {} is indented with a tab, and YAML takes only spaces", line);
    if (line == faulty_line && content.starts_with("```")) found = "; delete this Markdown fence";
  }
  return found;
}

void read_around_logs(std::string_view text, const DocumentVisitor& visit) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const auto read = starts_as_json(text) ? read_json_documents : read_yaml_documents;
  std::size_t line = 1;
  const auto consume = [&](std::size_t bytes) {
    line += std::ranges::count(text.substr(0, bytes), '\n');
    text.remove_prefix(bytes);
  };
  for (std::size_t logs = 0; (logs = text.find(kLogsStart)) != std::string_view::npos;) {
    read(text.substr(0, logs), line, visit);
    consume(logs);
    consume(length_of_logs(text, line + 1));
  }
  read(text, line, visit);
}

}  // namespace

void read_documents(std::string_view text, const DocumentVisitor& visit) try {
  read_around_logs(text, visit);
} catch (const InputError& error) {
  const std::string message = error.what();
  const bool is_bad_yaml = message.find("invalid YAML") != std::string::npos;
  throw InputError(message + name_stray_text(text, std::strtoull(message.c_str(), nullptr, 10), is_bad_yaml));
}

}  // namespace berth
