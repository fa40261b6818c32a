#include "plugins/packing/usable_room.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "plugins/moves/replacement.h"
#include "plugins/packing/destinations.h"

namespace berth::packing {
namespace {

constexpr std::size_t kMostClasses = 192;
// Pods that a tenth of the GPUs can serve weigh about thirty times as much as those that all can.
constexpr double kScarcityExponent = 1.5;
// The least share of the pods that each size of several GPUs is taken to have, however rare it is.
constexpr double kLeastShareOfLargePods = 0.002;
// This part of the usable room counts only as far as cpu and memory can feed it.
constexpr float kFedPart = 0.25F;
// Both are in thousandths of a GPU. A loss of the first, beyond the pod's own size, takes the score from 50 to 25.
constexpr float kNotableLoss = 200;
constexpr float kLossOfAnEmptyNode = 30;
constexpr float kRoundingError = 0.01F;

// Large pods are hard to place, and only small shares can fill the last of a GPU.
double weight_of_size(double gpus) { return gpus >= 1 ? std::sqrt(gpus) : 1 / std::max(gpus, 0.05); }

bool may_use(const PodShape& shape, const Node& node) {
  return tolerates_hard_taints(shape.tolerations, node) &&
         selects_node(shape.node_selector, shape.node_affinity.required, node);
}

}  // namespace

UsableRoom::UsableRoom(Cluster& cluster, const PodMix& mix, std::vector<std::string> resources)
    : cluster_(cluster), resources_(std::move(resources)), survey_(cluster) {
  choose_classes(mix);
  weigh();
}

bool UsableRoom::counts(const Want& want) const {
  return resources_.empty() || std::ranges::count(resources_, want.resource) != 0;
}

// The commonest of each size come first, so that no size is lost. Then come those that ask for the most together.
void UsableRoom::choose_classes(const PodMix& mix) {
  std::vector<const PodMix::Entry*> entries;
  for (const auto& [key, entry] : mix.entries()) {
    if (counts(entry.want)) entries.push_back(&entry);
  }
  std::ranges::stable_sort(entries, std::greater(), [](const PodMix::Entry* each) {
    return static_cast<double>(each->pods) * static_cast<double>(each->want.count);
  });
  std::set<std::pair<std::string_view, std::int64_t>> sizes;
  std::vector<const PodMix::Entry*> ordered;
  std::vector<const PodMix::Entry*> rest;
  for (const PodMix::Entry* each : entries)
    (sizes.size() < kMostClasses / 2 && sizes.emplace(each->want.resource, each->want.count).second ? ordered : rest)
        .push_back(each);
  ordered.insert(ordered.end(), rest.begin(), rest.end());

  std::map<std::string_view, std::size_t> rule_numbers;
  for (std::size_t i = 0; i < ordered.size() && classes_.size() < kMostClasses; ++i) {
    const PodMix::Entry& entry = *ordered[i];
    const std::optional<std::size_t> portion = survey_.add(entry.want);
    if (!portion) continue;
    const auto [rules, is_new] = rule_numbers.try_emplace(entry.rules, rules_.size());
    if (is_new) rules_.push_back(entry.shape);
    const Resources& requests = entry.shape->demand.requests;
    const bool leads_a_large_size = i < sizes.size() && entry.want.count > 1;
    const double least = leads_a_large_size ? kLeastShareOfLargePods * static_cast<double>(mix.pods()) : 0;
    classes_.push_back({.portion = *portion,
                        .rules = rules->second,
                        .count = static_cast<float>(entry.want.count),
                        .cpu = static_cast<float>(requests.cpu_millis),
                        .memory = static_cast<float>(requests.memory_bytes),
                        .weight = static_cast<float>(std::max(static_cast<double>(entry.pods), least))});
  }
  // The pods of the other classes are scored too.
  for (const PodMix::Entry* each : ordered) survey_.add(each->want);
}

std::string UsableRoom::rules_met_by(const Node& node) const {
  std::string met;
  for (const ShapePtr& each : rules_) met += may_use(*each, node) ? '1' : '0';
  return met;
}

// The weights of a family add up to 1 on an average node, so a pod that wastes nothing costs its own size.
void UsableRoom::weigh() {
  if (classes_.empty()) return;
  // By the rules that nodes meet, and their cpu and memory.
  std::map<std::tuple<std::string, float, float>, std::array<double, kMostPortions>> supply_by_kind;
  NodeGpus gpus;
  cluster_.for_each_node([&](const NodeInfo& node) {
    survey_.describe(node, gpus);
    if (gpus.capacity == 0) return;
    const Resources& room = node.node->allocatable;
    auto& sum = supply_by_kind[{rules_met_by(*node.node), room.cpu_millis, room.memory_bytes}];
    std::ranges::transform(sum, survey_.supply(*node.node, gpus), sum.begin(), std::plus());
  });
  std::vector<double> supplies;
  std::map<std::string_view, double> whole_supply;
  for (const Class& each : classes_) {
    double& supply = supplies.emplace_back(0);
    for (const auto& [kind, sums] : supply_by_kind) {
      const auto& [met, cpu, memory] = kind;
      supply += met[each.rules] == '1' && cpu >= each.cpu && memory >= each.memory ? sums[each.portion] : 0;
    }
    double& whole = whole_supply[survey_.portions()[each.portion].family];
    whole = std::max(whole, supply);
  }
  std::map<std::string_view, double> whole_weight;
  for (std::size_t i = 0; i < classes_.size(); ++i) {
    Class& each = classes_[i];
    const Portion& portion = survey_.portions()[each.portion];
    const double size = portion.size * each.count;
    const double reach = supplies[i] > 0 ? supplies[i] / whole_supply[portion.family] : 0;
    each.weight *=
        reach > 0 ? static_cast<float>(weight_of_size(size / kWholeGpu) / std::pow(reach, kScarcityExponent)) : 0;
    each.per_cpu = static_cast<float>(size / std::max(each.cpu, 1.0F));
    each.per_memory = static_cast<float>(size / std::max(each.memory, 1.0F));
    whole_weight[portion.family] += each.weight * reach;
  }
  std::erase_if(classes_, [](const Class& each) { return each.weight == 0; });
  for (Class& each : classes_) each.weight /= static_cast<float>(whole_weight[survey_.portions()[each.portion].family]);
}

UsableRoom::Ask UsableRoom::ask_for(const Pod& pod) const {
  const Resources& requests = pod.requests();
  Ask ask{static_cast<float>(requests.cpu_millis), static_cast<float>(requests.memory_bytes)};
  ask.key = CacheKey::of(requests.cpu_millis, requests.memory_bytes);
  for (const Want& want : wants_of(cluster_.index<devices::ClassIndex>(), pod, !replaced_uid(pod).empty())) {
    if (const std::optional<std::size_t> portion = survey_.find(want)) {
      ask.key += CacheKey::of(ask.portions.emplace_back(*portion, want.count));
    } else {
      ask.is_new |= counts(want) && survey_.portions().size() < kMostPortions;
    }
  }
  return ask;
}

void UsableRoom::look_at(const NodeInfo& node, Known& known) {
  if (std::exchange(known.node, node.node) != node.node) {
    const auto [entry, is_new] = classes_by_rules_met_.try_emplace(rules_met_by(*node.node));
    for (std::size_t i = 0; is_new && i < classes_.size(); ++i) {
      if (entry->first[classes_[i].rules] == '1') entry->second.push_back(classes_[i]);
    }
    known.classes = &entry->second;
  }
  survey_.describe(node, known.gpus);
  known.cpu = static_cast<float>(node.node->allocatable.cpu_millis - node.requested.cpu_millis);
  known.memory = static_cast<float>(node.node->allocatable.memory_bytes - node.requested.memory_bytes);
  known.usable = usable(known, known.gpus.holding, known.cpu, known.memory);
  known.is_in_use = is_in_use(node);
}

const UsableRoom::Known& UsableRoom::known_of(const NodeInfo& node) {
  if (&node != &cluster_.node(node.id)) {
    look_at(node, in_trial_);
    return in_trial_;
  }
  if (known_.size() <= node.id) known_.resize(cluster_.slots().size());
  Known& known = known_[node.id];
  if (known.version != node.version || known.node != node.node) {
    known.version = node.version;
    look_at(node, known);
  }
  return known;
}

float UsableRoom::usable(const Known& node, const Holding& holding, float cpu, float memory) {
  float sum = 0;
  for (const Class& each : *node.classes) {
    const bool fits = holding.times[each.portion] >= each.count && cpu >= each.cpu && memory >= each.memory;
    const float free = holding.free[each.portion];
    const float fed = std::min({free, cpu * each.per_cpu, memory * each.per_memory});
    sum += fits ? each.weight * ((1 - kFedPart) * free + kFedPart * fed) : 0;
  }
  return sum;
}

// Each portion goes where it leaves the most, and of such places where the least is free.
std::optional<float> UsableRoom::usable_after(const Ask& ask, const Known& node,
                                              std::vector<const devices::Device*>* chosen) {
  const float cpu = node.cpu - ask.cpu;
  const float memory = node.memory - ask.memory;
  const auto is_lacking = [&](const auto& each) {
    return node.gpus.holding.times[each.first] < static_cast<float>(each.second);
  };
  if (cpu < 0 || memory < 0 || std::ranges::any_of(ask.portions, is_lacking)) return std::nullopt;
  Holding holding = node.gpus.holding;
  std::optional<float> left;
  gpus_ = node.gpus.gpus;
  for (const auto& [portion, count] : ask.portions) {
    if (node.gpus.gpus.empty() || node.node->allocatable.get(survey_.portions()[portion].want.resource) > 0) {
      holding.times[portion] -= static_cast<float>(count);
      holding.free[portion] -= static_cast<float>(static_cast<double>(count) * survey_.portions()[portion].size);
      left.reset();
      continue;
    }
    for (std::int64_t taken = 0; taken < count; ++taken) {
      Gpu* best_gpu = nullptr;
      const Gpu::Way* best_way = nullptr;
      for (Gpu& gpu : gpus_) {
        for (const Gpu::Way& way : std::ranges::equal_range(
                 *gpu.ways, portion, {}, [](const Gpu::Way& each) { return std::size_t{each.portion}; })) {
          if (!gpu.has_room_for(way) ||
              (best_gpu != nullptr && best_gpu->left == gpu.left && best_way->takes == way.takes))
            continue;
          Holding tried = holding;
          Gpu after = gpu;
          after.take(way);
          gpu.add_to(tried, -1);
          after.add_to(tried, 1);
          const float value = usable(node, tried, cpu, memory);
          if (best_gpu == nullptr || value > *left + kRoundingError ||
              (value > *left - kRoundingError && gpu.free() < best_gpu->free()))
            std::tie(best_gpu, best_way, left) = std::tuple(&gpu, &way, value);
        }
      }
      if (best_gpu == nullptr) return std::nullopt;
      if (chosen != nullptr) chosen->push_back(&best_gpu->slice->devices[best_way->place]);
      if (ask.portions.size() == 1 && count == 1) break;
      best_gpu->add_to(holding, -1);
      best_gpu->take(*best_way);
      best_gpu->add_to(holding, 1);
    }
  }
  return left ? *left : usable(node, holding, cpu, memory);
}

std::int32_t UsableRoom::score(const Ask& ask, const NodeInfo& node) {
  const Known& known = known_of(node);
  const std::int32_t for_use = known.is_in_use ? 1 : 0;
  if (known.gpus.capacity == 0) {
    const double fullness = fullness_of(*node.node, node.requested);
    return 50 + for_use + static_cast<std::int32_t>(49 * std::clamp(fullness, 0.0, 1.0));
  }
  const std::optional<float> after = usable_after(ask, known, nullptr);
  if (!after) return 0;
  float size = 0;
  for (const auto& [portion, count] : ask.portions)
    size += static_cast<float>(survey_.portions()[portion].size * static_cast<double>(count));
  const float gain = *after + size - known.usable - kLossOfAnEmptyNode * (known.gpus.free - size) / known.gpus.capacity;
  return for_use + static_cast<std::int32_t>(50 + 49.5F * gain / (std::abs(gain) + kNotableLoss));
}

// Devices may be supposed to be kept for nominees, so nothing that is known of the node is used.
std::vector<const devices::Device*> UsableRoom::devices_for(const Ask& ask, const NodeInfo& node, bool is_placed) {
  look_at(node, in_trial_);
  if (is_placed) {
    in_trial_.cpu += ask.cpu;
    in_trial_.memory += ask.memory;
  }
  std::vector<const devices::Device*> chosen;
  usable_after(ask, in_trial_, &chosen);
  return chosen;
}

}  // namespace berth::packing
