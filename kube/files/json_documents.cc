#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "framework/support/input_error.h"
#include "kube/files/documents.h"
#include "kube/files/limits.h"

namespace berth {
namespace {

using LetterSet = std::array<bool, 256>;

constexpr LetterSet set_of(std::string_view letters) {
  LetterSet set{};
  for (const char letter : letters) set[static_cast<unsigned char>(letter)] = true;
  return set;
}

constexpr LetterSet kStopsInString = set_of("\"\\\n");
constexpr LetterSet kStopsInside = set_of("\"{}[]\n");
constexpr LetterSet kStopsOutside = set_of("\"{}[]\n,:");

// Finds where values begin and end. Their syntax is checked when they are parsed.
class Splitter {
 public:
  Splitter(std::string_view text, std::size_t first_line) : text_(text), line_(first_line) {}

  bool next(Document& document) {
    for (skip_space(); text_.substr(at_).starts_with("---"); skip_space()) at_ += 3;
    if (at_ == text_.size()) return false;
    document = {"", line_};
    if (text_[at_] == '[') {
      read_items(document);
      document.json = R"({"items":[]})";
    } else {
      read_object(document);
    }
    return true;
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const { throw InputError(fmt::format("{}: {}", line_, cause)); }

  void skip_space() {
    for (; at_ < text_.size() && absl::ascii_isspace(text_[at_]); ++at_) line_ += text_[at_] == '\n' ? 1 : 0;
  }

  bool take(char letter) {
    skip_space();
    if (at_ == text_.size()) fail("the file ends in the middle of a JSON value");
    if (text_[at_] != letter) return false;
    ++at_;
    return true;
  }

  void expect(char letter) {
    if (!take(letter)) fail(fmt::format("invalid JSON: expected '{}'", letter));
  }

  // False if there is none before `limit`. Most of a file's bytes pass through here.
  bool skip_to(const LetterSet& stops, std::size_t limit) {
    if (at_ >= limit) return false;
    const auto is_stop = [&](char letter) { return stops[static_cast<unsigned char>(letter)]; };
    at_ = std::find_if(text_.begin() + at_, text_.begin() + limit, is_stop) - text_.begin();
    return at_ < limit;
  }

  void skip_string() {
    for (++at_; skip_to(kStopsInString, text_.size()) && text_[at_] != '"'; ++at_) {
      if (text_[at_] == '\n') fail("invalid JSON: a string is not closed");
      if (text_[at_] == '\\' && at_ + 1 < text_.size()) ++at_;
    }
  }

  std::string_view value() {
    skip_space();
    const std::size_t first = at_;
    const std::size_t limit = std::min(text_.size(), first + kMaxObjectBytes);
    for (std::size_t depth = 0; skip_to(depth == 0 ? kStopsOutside : kStopsInside, limit); ++at_) {
      const char letter = text_[at_];
      const bool closes = letter == '}' || letter == ']';
      if (depth == 0 && (closes || letter == ',' || letter == ':')) return text_.substr(first, at_ - first);
      if (letter == '"') skip_string();
      if (letter == '\n') ++line_;
      if ((letter == '{' || letter == '[') && ++depth > kMaxNesting)
        fail(fmt::format("nested deeper than the limit of {}", kMaxNesting));
      if (closes && --depth == 0) return text_.substr(first, ++at_ - first);
    }
    fail(limit == text_.size() ? "the file ends in the middle of a JSON value"
                               : fmt::format("an object is larger than the limit of {} MiB", kMaxObjectBytes >> 20U));
  }

  void read_items(Document& document) {
    expect('[');
    if (take(']')) return;
    do {
      skip_space();
      const std::size_t line = line_;
      document.items.push_back({value(), line});
      if (document.items.back().json.size() < 2) fail("invalid JSON: expected an object");
      if (document.items.size() > kMaxListItems)
        fail(fmt::format("a list has more than the limit of {} items", kMaxListItems));
    } while (take(','));
    expect(']');
  }

  void read_object(Document& document) {
    std::size_t copied = at_;
    expect('{');
    for (bool more = !take('}'); more; more = take(',') || (expect('}'), false)) {
      const bool is_items = value().starts_with("\"items\"");
      expect(':');
      skip_space();
      if (is_items && text_.substr(at_).starts_with('[')) {
        const std::size_t line = line_;
        document.json.append(text_.substr(copied, at_ - copied));
        read_items(document);
        document.json.append("[]").append(line_ - line, '\n');
        copied = at_;
      } else {
        value();
      }
      if (at_ - copied > kMaxObjectBytes)
        fail(fmt::format("an object is larger than the limit of {} MiB", kMaxObjectBytes >> 20U));
    }
    document.json.append(text_.substr(copied, at_ - copied));
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t line_;
};

}  // namespace

void read_json_documents(std::string_view text, std::size_t first_line, const DocumentVisitor& visit) {
  Splitter splitter(text, first_line);
  for (Document document; splitter.next(document);) visit(document);
}

void throw_syntax_error(std::string_view json, std::size_t line) {
  // simdjson does not say where; this parser does.
  std::string cause = "a number is out of range";
  try {
    std::ignore = nlohmann::json::parse(json);
  } catch (const nlohmann::json::parse_error& error) {
    line += std::ranges::count(json.substr(0, error.byte - 1), '\n');
    cause = error.what();
    cause = cause.substr(cause.find(": ") + 2, 200);
  } catch (const nlohmann::json::out_of_range&) {
  }
  throw InputError(fmt::format("{}: invalid JSON: {}", line, cause));
}

}  // namespace berth
