#include "plugins/packing/pod_mix.h"

#include <algorithm>

#include "framework/model/cache_key.h"

namespace berth::packing {

std::string Want::key() const {
  std::string key = CacheKey::of(resource, selectors);
  for (const auto& [name, amount] : capacity)
    key += CacheKey::of(name, static_cast<std::int64_t>(amount.nanos >> 64U), static_cast<std::uint64_t>(amount.nanos));
  return key;
}

std::vector<Want> wants_of(const devices::ClassIndex& classes, const Pod& pod, bool with_allocated) {
  std::vector<Want> wants;
  for (const auto& [name, amount] : pod.requests().scalars) {
    if (amount > 0 && name.find('/') != std::string::npos) wants.push_back({.resource = name, .count = amount});
  }
  if (!pod.shape->has_resource_claims) return wants;
  for (const Ptr<devices::ResourceClaim>& claim : classes.stored_claims_of(pod)) {
    if (!claim->spec || (claim->allocation && !with_allocated) ||
        claim->annotations.contains(devices::kExtendedClaimAnnotation))
      continue;
    for (const devices::Request& request : claim->spec->requests) {
      const devices::Option& option = request.options.front();
      if (!option.takes_all && !option.admin_access && option.count > 0)
        wants.push_back(
            {devices::resource_of_class(option.class_name), option.selectors, option.capacity, option.count});
    }
  }
  return wants;
}

// A pod is counted with the first version whose wants are known, as a claim may come after its pod.
void PodMix::pod_changed(const Pod& pod, bool deleted) {
  const PodShape& shape = *pod.shape;
  if ((!shape.has_resource_claims && pod.requests().scalars.empty()) || belongs_to_its_node(pod)) return;
  if (deleted || pod.finished) {
    const auto known = by_pod_.extract(pod.uid);
    if (!known) return;
    for (const Entries::iterator entry : known.mapped()) {
      if (--entry->second.pods == 0) entries_.erase(entry);
    }
    ++changes_;
  } else if (!by_pod_.contains(pod.uid)) {
    for (Want& want : wants_of(classes_, pod, true)) {
      largest_count_ = std::max(largest_count_, want.count);
      std::string rules = CacheKey::of(shape.node_selector, shape.node_affinity.required, shape.tolerations);
      std::string key =
          CacheKey::of(want.key(), want.count, pod.requests().cpu_millis, pod.requests().memory_bytes, rules);
      const auto entry =
          entries_.try_emplace(std::move(key), Entry{std::move(want), pod.shape, std::move(rules)}).first;
      ++entry->second.pods;
      by_pod_[pod.uid].push_back(entry);
    }
    changes_ += by_pod_.count(pod.uid);
  }
}

}  // namespace berth::packing
