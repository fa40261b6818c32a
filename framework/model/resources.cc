#include "framework/model/resources.h"

#include <algorithm>
#include <array>

namespace berth {
namespace {

std::int64_t wrapping_add(std::int64_t total, std::int64_t amount, int sign) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(total) +
                                   static_cast<std::uint64_t>(amount) * static_cast<std::uint64_t>(sign));
}

Resources& add(Resources& total, const Resources& other, int sign) {
  total.cpu_millis = wrapping_add(total.cpu_millis, other.cpu_millis, sign);
  total.memory_bytes = wrapping_add(total.memory_bytes, other.memory_bytes, sign);
  total.storage_bytes = wrapping_add(total.storage_bytes, other.storage_bytes, sign);
  total.pods = wrapping_add(total.pods, other.pods, sign);
  for (const auto& [name, amount] : other.scalars) total.set(name, wrapping_add(total.get(name), amount, sign));
  return total;
}

PaddedRequests& add(PaddedRequests& total, const PaddedRequests& other, int sign) {
  total.cpu_millis = wrapping_add(total.cpu_millis, other.cpu_millis, sign);
  total.memory_bytes = wrapping_add(total.memory_bytes, other.memory_bytes, sign);
  return total;
}

}  // namespace

void Resources::set(std::string_view name, std::int64_t amount) {
  if (name == kCpu) {
    cpu_millis = amount;
  } else if (name == kMemory) {
    memory_bytes = amount;
  } else if (name == kPods) {
    pods = amount;
  } else if (name == kEphemeralStorage) {
    storage_bytes = amount;
  } else {
    auto place = std::ranges::lower_bound(scalars, name, std::less<>(), &decltype(scalars)::value_type::first);
    if (place != scalars.end() && place->first == name) {
      place->second = amount;
    } else {
      place = scalars.emplace(place, name, amount);
    }
    if (amount == 0) scalars.erase(place);
  }
}

std::string format_amount(std::string_view resource, std::int64_t amount) {
  if (resource == kCpu) return amount % 1000 == 0 ? std::to_string(amount / 1000) : std::to_string(amount) + "m";
  const bool in_bytes = resource == kMemory || resource == kEphemeralStorage || resource.starts_with("hugepages-");
  constexpr std::array kSuffixes = {"", "Ki", "Mi", "Gi", "Ti"};
  std::size_t power = 0;
  for (; in_bytes && amount != 0 && amount % 1024 == 0 && power + 1 < kSuffixes.size(); ++power) amount /= 1024;
  return std::to_string(amount) + kSuffixes[power];
}

Resources& Resources::operator+=(const Resources& other) { return add(*this, other, 1); }
Resources& Resources::operator-=(const Resources& other) { return add(*this, other, -1); }
PaddedRequests& PaddedRequests::operator+=(const PaddedRequests& other) { return add(*this, other, 1); }
PaddedRequests& PaddedRequests::operator-=(const PaddedRequests& other) { return add(*this, other, -1); }

}  // namespace berth
