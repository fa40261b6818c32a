#include "plugins/packing/gpu_survey.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace berth::packing {
namespace {

using devices::Nanos;

constexpr std::int32_t kFullLevel = 1'000'000;
// An extended resource may count in any unit, so the largest node is taken to have at most this many GPUs of it.
constexpr std::int64_t kMostGpusOnANode = 8;

std::int32_t level_of(Nanos part, Nanos whole) {
  return whole <= 0 ? 0 : static_cast<std::int32_t>(std::clamp<Nanos>(part, 0, whole) * kFullLevel / whole);
}

std::int32_t thousandths_in(const Gpu::Levels& levels) {
  const std::int64_t sum = std::accumulate(levels.begin(), levels.end(), std::int64_t{0});
  return static_cast<std::int32_t>(sum / std::ssize(levels) / (kFullLevel / kWholeGpu));
}

bool has_shares(const devices::Device& device) { return device.is_shared && device.capacities != nullptr; }

// What the want would take of a device that is no partition. Nothing if the device cannot serve it.
std::optional<Gpu::Levels> share_taken(const devices::Device& device, const Want& want) {
  static const devices::Capacities none;
  const devices::Capacities& capacities = device.capacities ? *device.capacities : none;
  for (const auto& [name, amount] : want.capacity) {
    if (std::ranges::count(capacities, name, &devices::Capacity::name) == 0) return std::nullopt;
  }
  Gpu::Levels takes;
  for (const devices::Capacity& each : capacities) {
    const std::optional<devices::Amount> amount = each.consumed_by(want.capacity);
    if (!amount || amount->nanos > each.value.nanos) return std::nullopt;
    takes.push_back(level_of(amount->nanos, each.value.nanos));
  }
  return has_shares(device) ? takes : Gpu::Levels{kFullLevel};
}

}  // namespace

std::int32_t Gpu::free() const { return thousandths_in(left); }

bool Gpu::has_room_for(const Way& way) const { return std::ranges::equal(left, way.takes, std::greater_equal()); }

void Gpu::take(const Way& way) { std::ranges::transform(left, way.takes, left.begin(), std::minus()); }

void Gpu::add_to(Holding& holding, float sign) const {
  const float thousandths = sign * static_cast<float>(free());
  std::size_t counted = kMostPortions;
  for (const Way& way : *ways) {
    if (!has_room_for(way)) continue;
    holding.times[way.portion] += sign;
    if (std::exchange(counted, way.portion) != way.portion) holding.free[way.portion] += thousandths;
  }
}

std::optional<std::size_t> GpuSurvey::find(const Want& want) const {
  const auto known = numbers_.find(want.key());
  return known != numbers_.end() ? std::optional(known->second) : std::nullopt;
}

std::optional<std::size_t> GpuSurvey::add(const Want& want) {
  if (const auto known = find(want); known || portions_.size() == kMostPortions) return known;
  Portion& portion = portions_.emplace_back(Portion{.want = want, .family = want.resource});
  const devices::DeviceClass* of_class = cluster_.index<devices::ClassIndex>().counted_as(want.resource);
  if (of_class != nullptr && of_class->unreadable.empty()) {
    portion.selectors.emplace();
    for (const auto* list : {&of_class->selectors, &want.selectors}) {
      for (const std::string& each : *list) portion.selectors->push_back(inventory_.catalog().selector(each));
    }
  }
  std::int64_t most_listed = kMostGpusOnANode;
  cluster_.for_each_node(
      [&](const NodeInfo& node) { most_listed = std::max(most_listed, node.node->allocatable.get(want.resource)); });
  portion.size /= std::floor(static_cast<double>(most_listed) / kMostGpusOnANode);
  return numbers_[want.key()] = portions_.size() - 1;
}

const GpuSurvey::Blueprint& GpuSurvey::blueprint_of(const devices::Part& part) {
  const auto [entry, is_new] = blueprints_.try_emplace(part.counters != nullptr ? part.serial : part.layout->serial);
  Blueprint& blueprint = entry->second;
  if (!is_new) return blueprint;
  std::map<std::string_view, std::size_t> by_counter_set;
  for (std::size_t place = 0; place < part.slice->devices.size(); ++place) {
    const devices::Device& device = part.slice->devices[place];
    if (device.left_out != devices::LeftOut::kNo) continue;
    if (part.counters == nullptr || part.counters->table().draws_of(device).empty()) {
      blueprint.push_back({{place}});
      continue;
    }
    const devices::CounterTable& table = part.counters->table();
    const std::string& set = *table.counters()[table.draws_of(device).front().counter].set;
    const auto [known, is_first] = by_counter_set.try_emplace(set, blueprint.size());
    Hardware& hardware = is_first ? blueprint.emplace_back() : blueprint[known->second];
    hardware.places.push_back(place);
    for (std::size_t i = 0; is_first && i < table.counters().size(); ++i) {
      if (*table.counters()[i].set == set) hardware.counters.push_back(i);
    }
  }
  for (std::size_t portion = 0; portion < portions_.size(); ++portion) {
    for (Hardware& hardware : blueprint) add_ways(part, portion, hardware);
  }
  return blueprint;
}

// A selector that is costly to evaluate is taken to match nothing.
void GpuSurvey::add_ways(const devices::Part& part, std::size_t number, Hardware& hardware) {
  Portion& portion = portions_[number];
  if (!portion.selectors) return;
  for (const std::size_t place : hardware.places) {
    const devices::Device& device = part.slice->devices[place];
    const devices::Description& description = *part.layout->descriptions[place];
    const auto accepts = [&](const std::shared_ptr<devices::Selector>& each) {
      if (each->worst_cost() <= devices::kCheapCost) each->evaluate(description, devices::kCheapCost);
      return each->recall(description) == devices::Match::kYes;
    };
    std::optional<Gpu::Levels> takes =
        std::ranges::all_of(*portion.selectors, accepts) ? share_taken(device, portion.want) : std::nullopt;
    if (!takes) continue;
    if (!hardware.counters.empty()) {
      const devices::CounterTable& table = part.counters->table();
      takes->assign(hardware.counters.size(), 0);
      for (const auto& [amount, counter] : table.draws_of(device)) {
        if (const auto found = std::ranges::find(hardware.counters, counter); found != hardware.counters.end())
          (*takes)[found - hardware.counters.begin()] = level_of(amount, table.counters()[counter].total->amount.nanos);
      }
    }
    if (portion.family == portion.want.resource) {
      portion.family = part.slice->driver;
      portion.size = std::max(1, thousandths_in(*takes));
    }
    hardware.ways.push_back({static_cast<std::uint16_t>(number), static_cast<std::uint16_t>(place), std::move(*takes)});
  }
}

void GpuSurvey::describe(const NodeInfo& node, NodeGpus& found) {
  found.gpus.clear();
  found.holding = {};
  found.capacity = found.free = 0;
  inventory_.for_each_part_on(node, [&](const devices::Part& part) {
    if (part.spans_nodes) return;
    for (const Hardware& hardware : blueprint_of(part)) {
      if (hardware.ways.empty()) continue;
      Gpu& gpu = found.gpus.emplace_back(Gpu{&hardware.ways, part.slice});
      const std::size_t place = hardware.places.front();
      const devices::Device& device = part.slice->devices[place];
      const bool is_taken = (part.taken & devices::only_device(place)) != 0;
      if (!hardware.counters.empty()) {
        for (const std::size_t each : hardware.counters)
          gpu.left.push_back(
              level_of(part.counters->left(each), part.counters->table().counters()[each].total->amount.nanos));
      } else if (has_shares(device)) {
        for (const devices::Capacity& each : *device.capacities)
          gpu.left.push_back(
              is_taken ? 0 : level_of(each.value.nanos - part.occupancy[place]->consumed(each.name), each.value.nanos));
      } else {
        gpu.left.push_back(is_taken ? 0 : kFullLevel);
      }
      gpu.add_to(found.holding, 1);
      found.capacity += kWholeGpu;
      found.free += static_cast<float>(gpu.free());
    }
  });
  for (std::size_t i = 0; i < portions_.size(); ++i) {
    const std::int64_t listed = node.node->allocatable.get(portions_[i].want.resource);
    if (listed <= 0) continue;
    const auto size = static_cast<float>(portions_[i].size);
    found.holding.times[i] =
        static_cast<float>(std::max<std::int64_t>(listed - node.requested.get(portions_[i].want.resource), 0));
    found.holding.free[i] = found.holding.times[i] * size;
    found.capacity += static_cast<float>(listed) * size;
    found.free += found.holding.free[i];
  }
}

std::array<float, kMostPortions> GpuSurvey::supply(const Node& node, const NodeGpus& gpus) const {
  Holding empty;
  for (Gpu gpu : gpus.gpus) {
    std::ranges::fill(gpu.left, kFullLevel);
    gpu.add_to(empty, 1);
  }
  for (std::size_t i = 0; i < portions_.size(); ++i) {
    if (const std::int64_t listed = node.allocatable.get(portions_[i].want.resource); listed > 0)
      empty.free[i] = static_cast<float>(static_cast<double>(listed) * portions_[i].size);
  }
  return empty.free;
}

}  // namespace berth::packing
