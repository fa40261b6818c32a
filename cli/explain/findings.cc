#include "cli/explain/findings.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "cli/explain/obstacle_finder.h"
#include "cli/inputs.h"
#include "cli/table.h"

namespace berth {
namespace {

constexpr std::size_t kNearestShown = 5;
constexpr std::size_t kRemediesShown = 3;

std::string no_such_profile(const Scheduler& scheduler, const Pod& pod, const Profile& used) {
  const auto name = [](std::string* out, const auto& profile) { *out += profile->name(); };
  return fmt::format(
      "no profile has the pod's schedulerName \"{}\" (profiles: {}), so only another scheduler would take it; it is "
      "judged here with {}",
      pod.shape->scheduler_name, absl::StrJoin(scheduler.profiles(), ", ", name), used.name());
}

Findings::Miss miss_on(const Cluster& cluster, const ObstacleFinder& finder, const Explanation::Rejected& rejected) {
  Findings::Miss miss{rejected.node, finder.obstacles_on(cluster.find_node(rejected.node)->id)};
  if (miss.obstacles.empty())
    miss.obstacles.push_back({rejected.plugin + ": " + absl::StrJoin(rejected.reasons, ", ")});
  return miss;
}

// The smallest sets of changes after which some nodes would pass every filter.
void add_remedies(const std::vector<Findings::Miss>& misses, Remarks& remarks) {
  using Changes = std::set<std::string>;
  std::map<Changes, std::size_t> gains;
  for (const Findings::Miss& miss : misses) {
    Changes changes;
    for (const Obstacle& obstacle : miss.obstacles) changes.insert(obstacle.remedy);
    if (!changes.contains("")) ++gains[changes];
  }
  std::vector<std::pair<Changes, std::size_t>> best(gains.begin(), gains.end());
  std::ranges::stable_sort(best, [](const auto& a, const auto& b) {
    return std::pair(a.first.size(), b.second) < std::pair(b.first.size(), a.second);
  });
  std::vector<Changes> shown;
  for (const auto& [changes, nodes] : best) {
    const auto is_part = [&all = changes](const Changes& earlier) { return std::ranges::includes(all, earlier); };
    if (std::ranges::any_of(shown, is_part)) continue;
    remarks.advice.push_back(fmt::format("{} to gain {}", absl::StrJoin(changes, " and "), counted(nodes, "node")));
    shown.push_back(changes);
    if (shown.size() == kRemediesShown) return;
  }
}

std::vector<Findings::Miss> nearest_of(std::vector<Findings::Miss> misses) {
  const auto remoteness = [](const Findings::Miss& miss) {
    double distance = 0;
    for (const Obstacle& obstacle : miss.obstacles) distance += obstacle.distance;
    return std::tuple<std::size_t, double, const std::string&>(miss.obstacles.size(), distance, miss.node);
  };
  const auto end = misses.begin() + static_cast<std::ptrdiff_t>(std::min(misses.size(), kNearestShown));
  std::ranges::partial_sort(misses, end, {}, remoteness);
  misses.erase(end, misses.end());
  return misses;
}

bool is_judged_by_shape(Handle& handle, const Profile& profile, const CycleState& state, const Pod& pod) {
  return profile.filters_read(state) != Reads::kAnything && handle.extenders().empty() && pod.shape->volumes.empty() &&
         handle.cluster().find_nominee(pod.uid) == nullptr;
}

}  // namespace

Findings examine(Scheduler& scheduler, const PodPtr& pod, const std::string& asked_node, Time now) {
  auto unbound = std::make_shared<Pod>(*pod);
  unbound->node_name.clear();
  Findings findings{scheduler.explain(unbound, now), pod->node_name};
  const Explanation& explanation = findings.explanation;
  const Cluster& cluster = scheduler.handle().cluster();
  const Profile& profile = judging_profile(scheduler, *pod);
  findings.profile = profile.name();
  if (profile.name() != pod->shape->scheduler_name)
    findings.remarks.advice.push_back(no_such_profile(scheduler, *pod, profile));
  if (!pod->shape->unreadable.empty()) return findings;

  const ObstacleFinder finder(cluster, profile, *unbound, now);
  for (const auto& plugin : profile.points().explain) {
    plugin->add_remarks(finder.state(), *unbound, explanation, findings.remarks);
    if (const NodeInfo* chosen = cluster.find_node(explanation.decision.node))
      plugin->describe_choice(finder.state(), *unbound, finder.node(chosen->id), findings.facts);
  }
  if (explanation.feasible.empty()) {
    std::vector<Findings::Miss> misses;
    misses.reserve(explanation.rejected.size());
    for (const Explanation::Rejected& rejected : explanation.rejected)
      misses.push_back(miss_on(cluster, finder, rejected));
    add_remedies(misses, findings.remarks);
    findings.nearest = nearest_of(std::move(misses));
  }
  if (!asked_node.empty()) {
    const auto rejected = std::ranges::find(explanation.rejected, asked_node, &Explanation::Rejected::node);
    findings.asked = rejected != explanation.rejected.end()
                         ? miss_on(cluster, finder, *rejected)
                         : Findings::Miss{asked_node, finder.obstacles_on(cluster.find_node(asked_node)->id)};
  }
  findings.holds_for_replicas =
      pod->node_name.empty() && is_judged_by_shape(scheduler.handle(), profile, finder.state(), *pod);
  return findings;
}

}  // namespace berth
