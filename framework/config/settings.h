#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "framework/model/labels.h"
#include "framework/model/pod.h"
#include "framework/model/time.h"

namespace berth {

// A value of a configuration file.
struct SettingValue {
  using List = std::vector<SettingValue>;
  struct Member;
  using Map = std::vector<Member>;

  std::variant<std::monostate, bool, std::int64_t, double, std::string, List, Map> value;
};

struct SettingValue::Member {
  std::string name;
  SettingValue value;
};

// Reads a part of a configuration file, such as a plugin's `args`. An absent or null value gives the fallback;
// a wrong one throws an InputError that names the file and the field.
class Settings {
 public:
  Settings() = default;
  // `place` starts every message: "config.yaml: profiles[0].pluginConfig[1].args".
  Settings(std::shared_ptr<const SettingValue> value, std::string place);

  [[nodiscard]] bool present() const;
  [[nodiscard]] Settings operator[](std::string_view field) const;
  [[nodiscard]] std::vector<Settings> items() const;
  // Refuses any other field.
  void allow_only(std::initializer_list<std::string_view> fields) const;

  [[nodiscard]] bool boolean(bool fallback) const;
  [[nodiscard]] std::int64_t integer(std::int64_t fallback, std::int64_t least, std::int64_t most) const;
  [[nodiscard]] double number(double fallback) const;
  [[nodiscard]] std::string text(std::string_view fallback = {}) const;
  // The index of the text among `choices`.
  [[nodiscard]] std::size_t choice(std::initializer_list<std::string_view> choices, std::size_t fallback) const;
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] Duration duration(Duration fallback) const;
  [[nodiscard]] std::string base64() const;
  [[nodiscard]] NodeAffinity node_affinity() const;
  [[nodiscard]] Settings without(std::initializer_list<std::string_view> fields) const;

  [[noreturn]] void reject(std::string_view cause) const;
  // The file and the field, to start a message with.
  [[nodiscard]] const std::string& place() const { return place_; }
  // Null when absent.
  [[nodiscard]] const SettingValue* raw() const { return value_.get(); }

 private:
  std::shared_ptr<const SettingValue> value_;
  std::string place_;
};

}  // namespace berth
