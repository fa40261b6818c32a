#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/json/json_text.h"
#include "framework/support/input_error.h"
#include "kube/files/documents.h"
#include "kube/files/limits.h"

namespace berth {
namespace {

bool is_any(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

std::optional<std::string> as_number(std::string text) {
  if (text.find_first_not_of("0123456789abcdefABCDEFxo_.+-") != std::string::npos ||
      text.find_first_of("0123456789+-.") != 0)
    return std::nullopt;
  std::erase(text, '_');
  char* end = nullptr;
  errno = 0;
  const bool octal = text.starts_with("0o");
  const long long whole = std::strtoll(text.c_str() + (octal ? 2 : 0), &end, octal ? 8 : 0);
  if (*end == '\0') return errno == 0 ? std::optional(std::to_string(whole)) : std::nullopt;
  const double real = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !std::isfinite(real) || text.find('x') != std::string::npos) return std::nullopt;
  return fmt::format("{}", real);
}

// An unquoted scalar, typed as kubectl types it.
std::string plain_to_json(std::string_view text) {
  if (is_any(text, {"", "~", "null", "Null", "NULL"})) return "null";
  if (is_any(text, {"true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"})) return "true";
  if (is_any(text, {"false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"})) return "false";
  return as_number(std::string(text)).value_or(json_string(text));
}

std::string_view view_of(const yaml_char_t* text) { return text != nullptr ? reinterpret_cast<const char*>(text) : ""; }

// Turns libyaml's events into JSON text.
class Converter {
 public:
  Converter(std::string_view text, std::size_t first_line) : first_line_(first_line) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(text.empty() ? "" : text.data()),
                                 text.size());
  }
  Converter(const Converter&) = delete;
  Converter& operator=(const Converter&) = delete;
  ~Converter() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  void run(const DocumentVisitor& visit) {
    while (advance() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      advance();
      document_ = {"", line()};
      item_texts_.clear();
      const bool is_list = event_.type == YAML_SEQUENCE_START_EVENT;
      document_.json = is_list ? R"({"items":)" + items(1) + "}" : value(0).json;
      if (document_.json != "null") visit(document_);
    }
  }

 private:
  using Members = std::vector<std::pair<std::string, std::string>>;
  struct Value {
    std::string json;
    Members members;  // Of a map, or of a list of maps; kept only where a merge key may need them.
    std::size_t height = 0;
  };

  [[nodiscard]] std::size_t line() const { return event_.start_mark.line + first_line_; }
  [[noreturn]] void fail(std::string_view cause) const { throw InputError(fmt::format("{}: {}", line(), cause)); }

  yaml_event_type_t advance() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    const std::string_view problem = parser_.problem != nullptr ? parser_.problem : "out of memory";
    if (parser_.error == YAML_READER_ERROR)
      throw InputError(fmt::format("{}: {} at byte {}; save the file as UTF-8", parser_.mark.line + first_line_,
                                   problem, parser_.problem_offset));
    throw InputError(fmt::format(
        "{}:{}: invalid YAML: {}{}", parser_.problem_mark.line + first_line_, parser_.problem_mark.column + 1, problem,
        parser_.context != nullptr
            ? fmt::format(" ({} at line {})", parser_.context, parser_.context_mark.line + first_line_)
            : ""));
  }

  void check_size(std::size_t bytes) const {
    if (bytes > kMaxObjectBytes)
      fail(fmt::format("an object is larger than the limit of {} MiB", kMaxObjectBytes >> 20U));
  }

  void charge_alias(const Value& copied, std::size_t depth) {
    alias_bytes_ += copied.json.size() + 64 * copied.members.size();
    if (alias_bytes_ > kMaxAliasBytes)
      fail(fmt::format("aliases expand past the limit of {} MiB", kMaxAliasBytes >> 20U));
    if (depth + copied.height > kMaxNesting) fail(fmt::format("nested deeper than the limit of {}", kMaxNesting));
  }

  // Starts at the value's first event and ends at its last.
  Value value(std::size_t depth, bool merged = false) {
    if (depth > kMaxNesting) fail(fmt::format("nested deeper than the limit of {}", kMaxNesting));
    // Every kind of node has its anchor first.
    const std::string anchor(view_of(event_.data.alias.anchor));
    if (event_.type == YAML_ALIAS_EVENT) {
      const auto found = anchors_.find(anchor);
      if (found == anchors_.end()) fail("unknown anchor \"" + anchor + "\"");
      charge_alias(found->second, depth);
      return found->second;
    }
    const bool keeps_members = merged || !anchor.empty();
    Value made = event_.type == YAML_SCALAR_EVENT           ? Value{scalar()}
                 : event_.type == YAML_SEQUENCE_START_EVENT ? sequence(depth, keeps_members)
                                                            : mapping(depth, keeps_members);
    check_size(made.json.size());
    if (!anchor.empty()) {
      charge_alias(made, 0);
      anchors_[anchor] = made;
    }
    return made;
  }

  [[nodiscard]] std::string_view scalar_text() const {
    return {reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length};
  }

  [[nodiscard]] std::string scalar() const {
    const std::string_view tag = view_of(event_.data.scalar.tag);
    const bool typed = tag.empty() ? event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE
                                   : is_any(tag, {YAML_INT_TAG, YAML_BOOL_TAG, YAML_FLOAT_TAG, YAML_NULL_TAG});
    return typed ? plain_to_json(scalar_text()) : json_string(scalar_text());
  }

  Value sequence(std::size_t depth, bool keeps_members) {
    Value list{"["};
    while (advance() != YAML_SEQUENCE_END_EVENT) {
      Value item = value(depth + 1, keeps_members);
      list.json.append(list.json.size() > 1 ? "," : "").append(item.json);
      list.height = std::max(list.height, item.height + 1);
      if (keeps_members) std::ranges::move(item.members, std::back_inserter(list.members));
      check_size(list.json.size());
    }
    list.json += ']';
    return list;
  }

  std::string items(std::size_t depth) {
    while (advance() != YAML_SEQUENCE_END_EVENT) {
      const std::size_t item_line = line();
      object_depth_ = depth + 1;
      document_.items.push_back({item_texts_.emplace_back(value(depth + 1).json), item_line});
      object_depth_ = 0;
      if (document_.items.size() > kMaxListItems)
        fail(fmt::format("a list has more than the limit of {} items", kMaxListItems));
    }
    return "[]";
  }

  std::string key_text() {
    if (event_.type != YAML_SCALAR_EVENT) fail("a key must be text (is this a template that has not been rendered?)");
    std::string key(scalar_text());
    if (key.find("\xC2\xA0") != std::string::npos) fail("key \"" + key + "\" has a no-break space in it");
    return key;
  }

  Value mapping(std::size_t depth, bool keeps_members) {
    Value map;
    Members inherited;
    absl::flat_hash_map<std::string, std::size_t> positions;  // In map.members.
    std::size_t bytes = 0;
    while (advance() != YAML_MAPPING_END_EVENT) {
      const std::size_t key_line = line();
      std::string key = key_text();
      const bool merges = key == "<<" && event_.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
      const bool repeats = !merges && !positions.try_emplace(key, map.members.size()).second;
      // Taking the later value here would drop a whole object.
      if (repeats && depth == object_depth_)
        fail(fmt::format("key \"{}\" is given twice (is a {} missing?)", key, depth == 0 ? "---" : "dash"));
      const bool is_items = advance() == YAML_SEQUENCE_START_EVENT && depth == 0 && key == "items";
      Value item = is_items ? Value{items(1)} : value(depth + 1, merges);
      map.height = std::max(map.height, item.height + 1);
      check_size(bytes += key.size() + item.json.size());
      if (repeats) {
        std::string& kept = map.members[positions[key]].second;
        document_.repeated_keys.push_back({std::move(key), key_line, kept != item.json});
        kept = std::move(item.json);
      } else if (!merges) {
        map.members.emplace_back(std::move(key), std::move(item.json));
      } else if (item.json.starts_with('{') || item.json.starts_with("[{")) {
        std::ranges::move(item.members, std::back_inserter(inherited));
      } else {
        fail("a merge key takes a map or a list of maps");
      }
    }
    for (auto& member : inherited) {
      if (positions.try_emplace(member.first).second) map.members.push_back(std::move(member));
    }
    map.json = object_of(map.members);
    if (!keeps_members) map.members.clear();
    return map;
  }

  static std::string object_of(const Members& members) {
    std::string json = "{";
    for (const auto& [key, text] : members) {
      json.append(json.size() > 1 ? "," : "").append(json_string(key)).append(":").append(text);
    }
    json += '}';
    return json;
  }

  std::size_t first_line_;
  std::size_t object_depth_ = 0;  // Of the map that is a Kubernetes object: the document, or an item of its list.
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  Document document_;
  std::deque<std::string> item_texts_;
  std::map<std::string, Value> anchors_;
  std::size_t alias_bytes_ = 0;
};

}  // namespace

void read_yaml_documents(std::string_view text, std::size_t first_line, const DocumentVisitor& visit) {
  Converter(text, first_line).run(visit);
}

}  // namespace berth
