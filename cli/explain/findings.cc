#include "cli/explain/findings.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>

#include "framework/policy/policy_index.h"
#include "framework/policy/unit_standing.h"

namespace berth {
namespace {

constexpr std::size_t kNearest = 5;
constexpr std::string_view kInsufficient = "Insufficient ";

// Nodes that lack only a little room come first, then those that failed for other reasons.
std::vector<Findings::Miss> nearest_misses(const Cluster& cluster, const Pod& pod, const Explanation& explanation) {
  std::vector<std::pair<double, Findings::Miss>> misses;
  for (const Explanation::Rejected& rejected : explanation.rejected) {
    const NodeInfo& node = *cluster.find_node(rejected.node);
    auto& [distance, miss] = misses.emplace_back(0, Findings::Miss{rejected.node});
    for (const std::string& reason : rejected.reasons) {
      const std::string name = reason.starts_with(kInsufficient) ? reason.substr(kInsufficient.size()) : "";
      const std::int64_t wanted = pod.requests().get(name);
      const std::int64_t capacity = node.node->allocatable.get(name);
      const std::int64_t left = capacity - std::clamp<std::int64_t>(node.requested.get(name), 0, capacity);
      const bool lacks_room = wanted > left;
      distance += lacks_room ? static_cast<double>(wanted - left) / static_cast<double>(wanted) : 10;
      miss.shortfalls.push_back(lacks_room ? fmt::format("{} short of {} ({} wanted, {} free)",
                                                         format_amount(name, wanted - left), name,
                                                         format_amount(name, wanted), format_amount(name, left))
                                           : reason);
    }
  }
  std::ranges::stable_sort(misses, {}, [](const auto& each) { return each.first; });
  std::vector<Findings::Miss> nearest;
  for (std::size_t i = 0; i < std::min(misses.size(), kNearest); ++i) nearest.push_back(std::move(misses[i].second));
  return nearest;
}

void add_units(const Cluster& cluster, const PolicyBook& book, const Pod& pod, Time now, Findings& findings) {
  UnitStanding standing(cluster, book, pod, now);
  if (const Cluster::Placement* placed = cluster.find_placed(pod.uid);
      placed != nullptr && cluster.node(placed->node).node)
    standing.adjust(*placed->pod, placed->node, -1);
  const auto unit_of = [&](const std::string& node) { return book.unit_of(cluster.find_node(node)->id); };
  std::vector<std::map<std::string, std::size_t>> reasons(book.outside() + 1);
  std::vector<std::size_t> refused(book.outside() + 1);
  for (const Explanation::Rejected& rejected : findings.explanation.rejected) {
    ++refused[unit_of(rejected.node)];
    for (const std::string& reason : rejected.reasons) ++reasons[unit_of(rejected.node)][reason];
  }
  std::vector<UnitId> order(book.outside());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](UnitId id) { return book.band_of(id); });
  for (const UnitId id : order) {
    const PolicyUnit& spec = book.spec().units[id];
    Findings::Unit& unit = findings.units.emplace_back(
        Findings::Unit{spec.name, standing.use_of(id).pods, spec.max_count, standing.describe_use(id)});
    if (!standing.has_room(id)) {
      unit.passed_over = "at its cap";
    } else if (!standing.allows(id)) {
      unit.passed_over =
          fmt::format("the pod waits for {}{}", book.name_of(standing.awaited()),
                      standing.waits_until() != kNever ? " until " + format_time(standing.waits_until()) : "");
    } else if (book.nodes_in(id) == 0) {
      unit.passed_over = "it has no nodes";
    } else if (refused[id] == book.nodes_in(id)) {
      unit.passed_over = "no node fits: " + absl::StrJoin(reasons[id], ", ", [](std::string* out, const auto& each) {
                           *out += fmt::format("{} {}", each.second, each.first);
                         });
    }
  }
  findings.policy = book.policy()->key();
  if (const std::string& node = findings.explanation.decision.node; !node.empty())
    findings.chosen_unit = book.name_of(unit_of(node));
}

}  // namespace

Findings examine(Scheduler& scheduler, const PodPtr& pod, Time now) {
  auto unbound = std::make_shared<Pod>(*pod);
  unbound->node_name.clear();
  Findings findings{scheduler.explain(unbound, now), pod->node_name};
  Cluster& cluster = scheduler.handle().cluster();
  if (findings.explanation.feasible.empty()) findings.nearest = nearest_misses(cluster, *pod, findings.explanation);
  if (const auto books = cluster.index<PolicyIndex>().books_selecting(*pod->shape); books.size() == 1)
    add_units(cluster, *books.front(), *unbound, now, findings);
  return findings;
}

}  // namespace berth
