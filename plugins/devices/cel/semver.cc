#include "plugins/devices/cel/semver.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <charconv>

namespace berth::cel {
namespace {

std::vector<std::string> split_at_dots(std::string_view text) { return absl::StrSplit(std::string(text), '.'); }

bool is_numeric(std::string_view part) { return part.find_first_not_of("0123456789") == std::string_view::npos; }

bool is_identifier(std::string_view part) {
  return !part.empty() && std::ranges::all_of(part, [](char c) { return absl::ascii_isalnum(c) || c == '-'; });
}

std::optional<std::uint64_t> version_number(std::string_view part) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(part.begin(), part.end(), number);
  if (error != std::errc() || end != part.end() || (part.size() > 1 && part[0] == '0')) return std::nullopt;
  return number;
}

int compare_identifiers(const std::string& a, const std::string& b) {
  if (is_numeric(a) != is_numeric(b)) return is_numeric(a) ? -1 : 1;
  if (is_numeric(a) && a.size() != b.size()) return a.size() < b.size() ? -1 : 1;
  return a < b ? -1 : a == b ? 0 : 1;
}

}  // namespace

std::optional<Semver> Semver::parse(std::string_view text) {
  Semver version{.text = std::string(text)};
  if (const std::size_t plus = text.find('+'); plus != std::string_view::npos) {
    if (!std::ranges::all_of(split_at_dots(text.substr(plus + 1)), is_identifier)) return std::nullopt;
    text = text.substr(0, plus);
  }
  if (const std::size_t dash = text.find('-'); dash != std::string_view::npos) {
    version.prerelease = split_at_dots(text.substr(dash + 1));
    text = text.substr(0, dash);
  }
  for (const std::string& part : version.prerelease) {
    if (!is_identifier(part) || (is_numeric(part) && !version_number(part))) return std::nullopt;
  }
  const std::vector<std::string> parts = split_at_dots(text);
  if (parts.size() != version.numbers.size()) return std::nullopt;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::optional<std::uint64_t> number = version_number(parts[i]);
    if (!number) return std::nullopt;
    version.numbers[i] = *number;
  }
  return version;
}

std::optional<Semver> Semver::parse_loosely(std::string_view text) {
  if (text.starts_with('v')) text.remove_prefix(1);
  std::vector<std::string> parts = absl::StrSplit(std::string(text), absl::MaxSplits('.', 2));
  for (std::string& part : parts) {
    std::size_t zeros = 0;
    while (zeros + 1 < part.size() && part[zeros] == '0' && absl::ascii_isdigit(part[zeros + 1])) ++zeros;
    part.erase(0, zeros);
  }
  if (parts.size() < 3 && parts.back().find_first_of("+-") != std::string::npos) return std::nullopt;
  parts.resize(3, "0");
  return parse(parts[0] + '.' + parts[1] + '.' + parts[2]);
}

int Semver::compare(const Semver& other) const {
  if (numbers != other.numbers) return numbers < other.numbers ? -1 : 1;
  if (prerelease.empty() != other.prerelease.empty()) return prerelease.empty() ? 1 : -1;
  for (std::size_t i = 0; i < std::min(prerelease.size(), other.prerelease.size()); ++i) {
    if (const int order = compare_identifiers(prerelease[i], other.prerelease[i]); order != 0) return order;
  }
  return prerelease.size() < other.prerelease.size() ? -1 : prerelease.size() == other.prerelease.size() ? 0 : 1;
}

}  // namespace berth::cel
