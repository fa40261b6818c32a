#include "plugins/queues/shares.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace berth::queues {
namespace {

struct Bidder {
  std::int32_t priority = 0;
  double lack = 0;
  double weight = 1;
  double* share = nullptr;
  double weight_from_here = 0;  // With those of its priority that come after it.
};

// The highest priority first. Within one, by weight, and what one does not need goes to the others. It leaves no
// bidders.
void hand_out(double& rest, std::vector<Bidder>& bidders) {
  double all_lack = 0;
  for (const Bidder& each : bidders) all_lack += each.lack;
  if (all_lack > rest) {
    std::ranges::sort(bidders, {}, [](const Bidder& each) {
      return std::tuple(-std::int64_t{each.priority}, each.lack / each.weight, each.share);
    });
    for (std::size_t i = bidders.size(); i-- > 0;) {
      const bool has_peer = i + 1 < bidders.size() && bidders[i + 1].priority == bidders[i].priority;
      bidders[i].weight_from_here = bidders[i].weight + (has_peer ? bidders[i + 1].weight_from_here : 0);
    }
  }
  for (const Bidder& each : bidders) {
    const double more =
        each.weight_from_here > 0 ? std::min(each.lack, rest * each.weight / each.weight_from_here) : each.lack;
    *each.share += more;
    rest = std::max(0.0, rest - more);
  }
  bidders.clear();
}

double scale_to_fit(double sum, double available) { return sum > available ? available / sum : 1; }

void scale_guarantees(const Tree& tree, DimensionId dimension, Table<Share>& shares) {
  for (const QueueId parent : tree.top_down()) {
    double sum = 0;
    for (const QueueId child : tree[parent].children) sum += static_cast<double>(tree[child].guaranteed[dimension]);
    const double scale = scale_to_fit(sum, shares.at(parent, dimension).guaranteed);
    for (const QueueId child : tree[parent].children) {
      Share& share = shares.at(child, dimension);
      share.guaranteed = scale * static_cast<double>(tree[child].guaranteed[dimension]);
      const std::int64_t stated = tree[child].never_lent[dimension];
      share.never_lent = exceeds(stated, share.guaranteed) ? static_cast<std::int64_t>(share.guaranteed) : stated;
    }
  }
}

// What each queue could use. Nobody else gets what it never lends, so that counts too.
std::vector<double> wants_in(const Tree& tree, DimensionId dimension, const Table<std::int64_t>& demand,
                             const Table<Share>& shares) {
  std::vector<double> wants(tree.size());
  for (std::size_t i = tree.size(); i-- > 1;) {
    const QueueId id = tree.top_down()[i];
    if (tree[id].children.empty()) wants[id] = static_cast<double>(demand.at(id, dimension));
    wants[id] = std::max(wants[id], static_cast<double>(shares.at(id, dimension).never_lent));
    wants[id] = std::min(wants[id], static_cast<double>(tree[id].limit[dimension]));
    wants[tree[id].parent] += wants[id];
  }
  return wants;
}

// The part of its demand for GPUs, or for any like resource, that the queue is guaranteed.
double guaranteed_part_of_devices(const Tree& tree, QueueId queue, const Table<std::int64_t>& demand) {
  double part = 0;
  for (DimensionId id = 0; id < tree.dimensions().size(); ++id) {
    if (demand.at(queue, id) > 0 && tree.dimensions()[id].resource.find('/') != std::string::npos)
      part =
          std::max(part, static_cast<double>(tree[queue].guaranteed[id]) / static_cast<double>(demand.at(queue, id)));
  }
  return std::min(part, 1.0);
}

}  // namespace

Table<Share> divide(const Tree& tree, std::span<const std::int64_t> capacity, const Table<std::int64_t>& demand,
                    std::span<const double> weights) {
  Table<Share> shares(tree);
  std::vector<Bidder> bidders;
  for (DimensionId dimension = 0; dimension < capacity.size(); ++dimension) {
    shares.at(kRoot, dimension).guaranteed = static_cast<double>(capacity[dimension]);
    scale_guarantees(tree, dimension, shares);
    std::vector<double> wants = wants_in(tree, dimension, demand, shares);
    const Dimension& what = tree.dimensions()[dimension];
    const bool feeds_devices = what.is_guaranteed && (what.resource == kCpu || what.resource == kMemory);
    // Nothing is taken back from pods that are in no queue.
    shares.at(kRoot, dimension).fair =
        std::max(0.0, static_cast<double>(capacity[dimension]) - std::exchange(wants[kOutside], 0));
    for (const QueueId parent : tree.top_down()) {
      double rest = shares.at(parent, dimension).fair;
      for (const QueueId child : tree[parent].children) {
        Share& share = shares.at(child, dimension);
        if (share.guaranteed > 0)
          bidders.push_back({0, std::min(share.guaranteed, wants[child]), share.guaranteed, &share.fair});
      }
      hand_out(rest, bidders);
      // Guaranteed devices are of no use without processors and memory.
      for (const QueueId child : tree[parent].children) {
        if (!feeds_devices || tree[child].guaranteed[dimension] != 0) continue;
        if (const double lack = wants[child] * guaranteed_part_of_devices(tree, child, demand); lack > 0)
          bidders.push_back({0, lack, lack, &shares.at(child, dimension).fair});
      }
      hand_out(rest, bidders);
      for (const QueueId child : tree[parent].children) {
        double& fair = shares.at(child, dimension).fair;
        const std::int32_t priority = tree[child].object ? tree[child].object->spec.priority : 0;
        if (wants[child] > fair) bidders.push_back({priority, wants[child] - fair, weights[child], &fair});
      }
      hand_out(rest, bidders);
    }
  }
  return shares;
}

std::vector<double> weights_after(const Tree& tree, std::span<const double> past_usage) {
  std::vector<double> weights(tree.size(), 1);
  for (QueueId id = 0; id < tree.size(); ++id) {
    if (tree[id].object) weights[id] = tree[id].object->spec.weight;
  }
  for (QueueId parent = 0; parent < past_usage.size(); ++parent) {
    double all_weights = 0;
    double all_usage = 0;
    for (const QueueId child : tree[parent].children) {
      all_weights += tree[child].object || past_usage[child] > 0 ? weights[child] : 0;
      all_usage += past_usage[child];
    }
    // At the top, usage is measured against the whole cluster, so that a little of it costs nothing.
    if (parent == kRoot) all_usage = std::max(all_usage, 1.0);
    for (const QueueId child : tree[parent].children) {
      if (past_usage[child] > 0)
        weights[child] *= std::min(1.0, weights[child] / all_weights * all_usage / past_usage[child]);
    }
  }
  return weights;
}

}  // namespace berth::queues
