#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth::cel {

// A version as semver.org 2.0.0 defines it.
struct Semver {
  std::array<std::uint64_t, 3> numbers{};  // Major, minor, patch.
  std::vector<std::string> prerelease;
  std::string text;  // As written, with any build metadata. Constraints compare versions by it.

  static std::optional<Semver> parse(std::string_view text);
  // Also accepts a leading "v", leading zeros, and a missing minor or patch number.
  static std::optional<Semver> parse_loosely(std::string_view text);

  // By precedence, which ignores build metadata.
  [[nodiscard]] int compare(const Semver& other) const;
};

}  // namespace berth::cel
