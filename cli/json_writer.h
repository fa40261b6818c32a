#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>

namespace berth {

// As json_text, but with the members in the order in which they were added.
inline std::string one_line(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

inline nlohmann::ordered_json text_or_null(const std::string& text) {
  return text.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(text);
}

// Prints one JSON object member by member, and each item of a list on its own line, so that no large result is held
// whole. The object ends with the writer.
class JsonWriter {
 public:
  using Json = nlohmann::ordered_json;

  explicit JsonWriter(std::ostream& out) : out_(out) { out_ << '{'; }
  JsonWriter(const JsonWriter&) = delete;
  JsonWriter& operator=(const JsonWriter&) = delete;
  ~JsonWriter() { out_ << "}\n"; }

  // Returns the stream, to which the caller must print the member's value.
  std::ostream& begin(std::string_view name) {
    return out_ << std::exchange(separator_, ",\n") << one_line(name) << ':';
  }
  void add(std::string_view name, const Json& value) { begin(name) << one_line(value); }
  template <class Items, class Convert = std::identity>
  void add_list(std::string_view name, const Items& items, Convert convert = {}) {
    begin(name) << '[';
    const char* separator = "\n";
    for (const auto& item : items) out_ << std::exchange(separator, ",\n") << one_line(convert(item));
    out_ << ']';
  }

 private:
  std::ostream& out_;
  const char* separator_ = "";
};

}  // namespace berth
