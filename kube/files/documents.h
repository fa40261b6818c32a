#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

// A key that one map has twice. As in kubectl, the later value counts.
struct RepeatedKey {
  std::string key;
  std::size_t line = 0;
  bool values_differ = false;

  [[nodiscard]] std::string describe() const { return "key \"" + key + "\" is given twice; the later value counts"; }
};

// One top-level value of a YAML or JSON file, as JSON. A list's items are kept apart, so that no large text is
// parsed whole and each has its line.
struct Document {
  struct Item {
    std::string_view json;
    std::size_t line = 0;
  };
  std::string json;  // With `items` left empty. A top-level array is an object with only `items`.
  std::size_t line = 0;
  std::vector<Item> items;
  // Those of a YAML file, which `json` and `items` no longer have. JSON is passed on as it is: see repeated_keys.h.
  std::vector<RepeatedKey> repeated_keys;
};

// The document is valid only during the call.
using DocumentVisitor = std::function<void(const Document&)>;

// Each throws an InputError that starts with the line: "12: cause". Empty documents are left out.
// The first tells JSON from YAML, and skips the containers' logs that `kubectl cluster-info dump` prints.
void read_documents(std::string_view text, const DocumentVisitor& visit);
void read_json_documents(std::string_view text, std::size_t first_line, const DocumentVisitor& visit);
void read_yaml_documents(std::string_view text, std::size_t first_line, const DocumentVisitor& visit);

// For a `json` that starts at `line` and does not parse.
[[noreturn]] void throw_syntax_error(std::string_view json, std::size_t line);

}  // namespace berth
