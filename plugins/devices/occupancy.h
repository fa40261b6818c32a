#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "plugins/devices/model.h"

namespace berth::devices {

// Who uses one device. A reserved pod, an intent and a stored allocation may all stand for the same use, so each is
// counted, but a share consumes its amounts once.
class Occupancy {
 public:
  // `change` is 1 or -1. `is_stored` says that the use is in a claim's status.
  void count(const std::optional<Share>& share, int change, bool is_stored);
  // Whether count() would change what is left for others.
  [[nodiscard]] bool would_change(const std::optional<Share>& share, int change, bool is_stored) const;

  [[nodiscard]] bool empty() const { return whole_.empty() && shares_.empty(); }
  [[nodiscard]] bool is_in_use() const { return whole_.all > 0 || has_shares(); }
  [[nodiscard]] bool has_shares() const { return live_shares_ > 0; }
  // Whether nothing of it is left for any claim.
  [[nodiscard]] bool is_taken(const Device& device) const {
    return whole_.all > 0 || (has_shares() && !device.is_shared);
  }
  [[nodiscard]] Nanos consumed(std::string_view capacity) const;

  // These two look at stored uses only.
  [[nodiscard]] bool is_allocated() const;
  // `device` may be null if no slice lists it.
  [[nodiscard]] bool is_overallocated(const Device* device) const;

 private:
  struct Count {
    std::int32_t all = 0;
    std::int32_t stored = 0;

    [[nodiscard]] Count plus(int change, bool is_stored) const {
      return {all + change, stored + (is_stored ? change : 0)};
    }
    [[nodiscard]] bool empty() const { return all == 0 && stored == 0; }
    // How often a share consumes its amounts. Stored claims that were copied from each other have equal shares.
    [[nodiscard]] std::int32_t times() const { return all <= 0 ? 0 : std::clamp(stored, 1, all); }
  };
  struct CountedShare {
    Share share;
    Count count;
  };

  Count whole_;
  std::int32_t live_shares_ = 0;
  std::vector<CountedShare> shares_;
  Amounts consumed_;
};

}  // namespace berth::devices
