#include "plugins/devices/occupancy.h"

namespace berth::devices {

void Occupancy::count(const std::optional<Share>& share, int change, bool is_stored) {
  if (!share) {
    whole_ = whole_.plus(change, is_stored);
    return;
  }
  auto entry = std::ranges::find(shares_, *share, &CountedShare::share);
  if (entry == shares_.end()) entry = shares_.insert(entry, {*share});
  const Count before = std::exchange(entry->count, entry->count.plus(change, is_stored));
  const std::int32_t more = entry->count.times() - before.times();
  live_shares_ += more;
  for (const auto& [name, amount] : share->consumed) {
    auto sum = std::ranges::find(consumed_, name, &NamedAmount::name);
    if (sum == consumed_.end()) sum = consumed_.insert(sum, {name});
    sum->amount.nanos += more * amount.nanos;
  }
  if (entry->count.empty()) shares_.erase(entry);
  if (shares_.empty()) consumed_.clear();
}

bool Occupancy::would_change(const std::optional<Share>& share, int change, bool is_stored) const {
  if (!share) return (whole_.all > 0) != (whole_.all + change > 0);
  const auto entry = std::ranges::find(shares_, *share, &CountedShare::share);
  return entry == shares_.end() || entry->count.plus(change, is_stored).times() != entry->count.times();
}

Nanos Occupancy::consumed(std::string_view capacity) const {
  const Amount* sum = find_amount(consumed_, capacity);
  return sum != nullptr ? sum->nanos : 0;
}

bool Occupancy::is_allocated() const {
  return whole_.stored > 0 || std::ranges::any_of(shares_, [](const auto& each) { return each.count.stored > 0; });
}

bool Occupancy::is_overallocated(const Device* device) const {
  const bool has_stored_shares = std::ranges::any_of(shares_, [](const auto& each) { return each.count.stored > 0; });
  if (whole_.stored > 0) return whole_.stored > 1 || has_stored_shares;
  if (!has_stored_shares || device == nullptr || !device->capacities) return false;
  return std::ranges::any_of(*device->capacities, [&](const Capacity& capacity) {
    Nanos sum = 0;
    for (const auto& [share, count] : shares_) {
      if (const Amount* amount = find_amount(share.consumed, capacity.name)) sum += count.stored * amount->nanos;
    }
    return sum > capacity.value.nanos;
  });
}

}  // namespace berth::devices
