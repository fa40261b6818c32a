#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace berth {

// Says where a member of an API object is in its protobuf encoding, so that a Field can read it by its JSON name.
struct WireMember {
  enum class Type : std::uint8_t { kText, kNumber, kBoolean, kTime, kQuantity, kMessage };
  enum class Form : std::uint8_t { kOne, kList, kMap };

  std::string_view name;
  std::uint32_t number = 0;  // 0 for a name that is asked for and that this message never has.
  Type type = Type::kText;
  Form form = Form::kOne;
  std::span<const WireMember> members;  // Those of a message that anything reads.
  bool is_complete = false;             // The message has no others.
  std::uint32_t inside = 0;             // The number of an embedded message whose members JSON shows in its place.

  // Null if there is no such member.
  [[nodiscard]] const WireMember* find(std::string_view key) const {
    for (const WireMember& member : members) {
      if (member.name == key) return &member;
    }
    return nullptr;
  }
};

}  // namespace berth
