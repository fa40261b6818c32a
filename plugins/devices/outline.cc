#include "plugins/devices/outline.h"

#include <algorithm>

#include "framework/model/matching.h"

namespace berth::devices {
namespace {

bool is_named(const std::string& pattern, const std::string& name) { return pattern.empty() || pattern == name; }

}  // namespace

double Offer::draw() const {
  if (counters == nullptr) return 0;
  double sum = 0;
  for (const auto& [amount, counter] : counters->table().draws_of(*device)) {
    const Nanos total = counters->table().counters()[counter].total->amount.nanos;
    sum += static_cast<double>(amount) / static_cast<double>(std::max<Nanos>(total, 1));
  }
  return sum;
}

bool Supply::is_tolerated(const Option& option, const Offer& offer) const {
  if (offer.device->taints.empty() && taint_rules.empty()) return true;
  const auto tolerates_all = [&](const std::vector<Taint>& taints) {
    return std::ranges::all_of(taints, [&](const Taint& taint) { return tolerates(option.tolerations, taint); });
  };
  return tolerates_all(offer.device->taints) && std::ranges::all_of(taint_rules, [&](const auto& rule) {
           return !is_named(rule->driver, offer.slice->driver) || !is_named(rule->pool, offer.slice->pool) ||
                  !is_named(rule->device, offer.device->name) || tolerates_all(rule->taints);
         });
}

void Supply::sort_by_draw() {
  if (counters != 0) std::ranges::stable_sort(offers, {}, &Offer::draw);
}

}  // namespace berth::devices
