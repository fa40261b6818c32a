#include "cli/run/shadow.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "cli/inputs.h"
#include "cli/logging.h"
#include "cli/table.h"
#include "framework/scheduler/tallies.h"

namespace berth {
namespace {

constexpr Duration kExpiryInterval = std::chrono::seconds(1);
constexpr Duration kVerdictInterval = std::chrono::minutes(1);
constexpr std::size_t kMostReasons = 20;

}  // namespace

Shadow::Shadow(Scheduler& scheduler, DecisionLog& log, Report report)
    : scheduler_(scheduler),
      log_(log),
      report_(std::move(report)),
      races_(scheduler.handle().cluster(), std::bind_front(&Shadow::conclude, this)) {
  scheduler.set_authority(this);
  scheduler.add_observer(this);
}

void Shadow::on_synced() {
  synced_ = true;
  log_verdict_later(0);
}

// A shadow in a pod takes its last words with it.
void Shadow::log_verdict_later(std::uint64_t judged_before) {
  Handle& handle = scheduler_.handle();
  handle.at(handle.now() + kVerdictInterval, [this, judged_before] {
    if (counts_.judged() != judged_before) spdlog::info("{} {}", summary(), verdict(" * "));
    log_verdict_later(counts_.judged());
  });
}

void Shadow::before_change(const Change& change) {
  if (!synced_) return;
  has_changed_ = true;
  if (const PodPtr* pod = find_ptr<Pod>(&change.object)) pod_changes(*pod, change.deleted);
  if (const Node* node = object_as<Node>(&change.object)) races_.node_changes(node->name, scheduler_.handle().now());
}

void Shadow::pod_changes(const PodPtr& pod, bool deleted) {
  Handle& handle = scheduler_.handle();
  if (deleted || pod->finished) return races_.pod_leaves(*pod, handle.now());
  if (pod->node_name.empty() || handle.cluster().find_placed(pod->uid) != nullptr) return;
  const PodPtr pending = scheduler_.find_pending(pod->uid);
  if (!pending) return races_.pod_arrives(pod, nullptr, pod->node_name, handle.now());
  const Profile& profile = judging_profile(scheduler_, *pending);
  const bool feasible = judge(pending, profile, pod->node_name);
  races_.pod_arrives(pending, feasible ? &profile : nullptr, pod->node_name, handle.now());
}

bool Shadow::judge(const PodPtr& pod, const Profile& profile, const std::string& node) {
  const Time now = scheduler_.handle().now();
  const Explanation explanation = scheduler_.explain(pod, now);
  const auto scored = std::ranges::find(explanation.feasible, node, &Explanation::Feasible::node);
  const bool is_outranked = std::ranges::count(explanation.outranked, node) != 0;
  std::string hold = explanation.decision.result != Decision::Result::kScheduled ? explanation.decision.message : "";
  if (const std::string& name = pod->shape->scheduler_name; name != profile.name()) {
    // A shadow under another name is there to judge kube-scheduler's pods.
    const std::string reason = "no profile has the schedulerName " + name;
    name == kDefaultSchedulerName ? note_obstacle(*pod, reason) : void(hold = reason);
  }
  for (const auto& each : profile.points().permit) unasked_permits_.insert(profile.name_of(each.bit));
  const NodeInfo* known = scheduler_.handle().cluster().find_node(node);
  const bool is_feasible = scored != explanation.feasible.end() || is_outranked;
  if (is_feasible && hold.empty()) hold = scheduler_.tallies().objection_to(*pod, *known, profile);
  if (is_feasible && !hold.empty()) {
    ++counts_.held;
    note_obstacle(*pod, hold);
    note_difference("held", pod, node, hold);
    return true;
  }
  if (scored != explanation.feasible.end()) {
    const std::int64_t gap = explanation.feasible.front().total - scored->total;
    ++(gap == 0 ? counts_.best : counts_.below_best);
    counts_.points_below += gap;
    counts_.widest_gap = std::max(counts_.widest_gap, gap);
    spdlog::debug("{} went to {}, {} points below {}", pod->key(), node, gap, explanation.feasible.front().node);
    report_(gap == 0 ? "best" : "below_best", gap);
    return true;
  }
  if (is_outranked) {
    ++counts_.lower_tier;
    note_difference("lower_tier", pod, node, "a higher tier has room");
    return true;
  }
  const auto rejected = std::ranges::find(explanation.rejected, node, &Explanation::Rejected::node);
  const bool knows_node = known != nullptr;
  const std::string reason = rejected != explanation.rejected.end() ? absl::StrJoin(rejected->reasons, ", ")
                             : knows_node                           ? explanation.decision.message
                                                                    : "the node is not known";
  // Only the plugins' filters can be asked again about another moment.
  if (knows_node && (rejected == explanation.rejected.end() || rejected->plugin == "Extender")) {
    conclude({pod, &profile, node, reason}, false);
  } else {
    races_.add_suspect({pod, &profile, node, reason, now});
    expire_later();
  }
  return false;
}

void Shadow::on_pause() {
  if (std::exchange(has_changed_, false) && races_.open_cases() != 0) races_.reconsider(scheduler_.handle().now());
}

void Shadow::expire_later() {
  if (races_.open_cases() == 0 || std::exchange(awaits_expiry_, true)) return;
  Handle& handle = scheduler_.handle();
  handle.at(handle.now() + kExpiryInterval, [this, &handle] {
    on_pause();
    Time oldest_undecided = kNever;
    for (const PodPtr& pod : scheduler_.pending_pods()) {
      if (!pod->pending && pod->scheduling_gates.empty()) oldest_undecided = std::min(oldest_undecided, pod->created);
    }
    races_.expire(handle.now(), oldest_undecided);
    awaits_expiry_ = false;
    expire_later();
  });
}

void Shadow::conclude(const RaceJudge::Suspect& suspect, bool is_race) {
  ++(is_race ? counts_.races : counts_.infeasible);
  if (!is_race) {
    note_obstacle(*suspect.pod, suspect.reason);
    return note_difference("infeasible", suspect.pod, suspect.node, suspect.reason);
  }
  spdlog::debug("{} went to {} in a race with other changes: {}", suspect.pod->key(), suspect.node, suspect.reason);
  report_("race", std::nullopt);
}

void Shadow::note_difference(const char* verdict, const PodPtr& pod, const std::string& node,
                             const std::string& reason) {
  log_.add_difference(verdict, {.pod = pod, .node = node, .message = reason});
  report_(verdict, std::nullopt);
  spdlog::info("{} went to {}, which Berth would not allow: {}", pod->key(), node, reason);
}

void Shadow::note_obstacle(const Pod& pod, const std::string& reason) {
  Difference& difference =
      obstacles_[obstacles_.size() < kMostReasons || obstacles_.contains(reason) ? reason : "other reasons"];
  if (difference.pods++ == 0) difference.first_pod = pod.key();
}

std::string Shadow::verdict(std::string_view separator) const {
  if (obstacles_.empty()) {
    if (races_.open_cases() != 0) return "No verdict yet: some bindings may or may not prove to be races.";
    if (counts_.judged() == 0) return "No verdict yet: no other scheduler has bound a pod.";
    if (!unasked_permits_.empty()) {
      return "No verdict: nothing that a shadow can ask stands in the way, but pods may be held in the Permit of " +
             absl::StrJoin(unasked_permits_, ", ") + '.';
    }
    return "Safe to switch: Berth would have accepted every binding that it saw.";
  }
  std::vector<std::pair<std::string, Difference>> most_first(obstacles_.begin(), obstacles_.end());
  std::ranges::stable_sort(most_first, std::greater(), [](const auto& each) { return each.second.pods; });
  std::string text = "Not safe to switch. Berth would not have bound:";
  for (const auto& [reason, each] : most_first)
    text +=
        fmt::format("{}{}, such as {}: {}", separator, counted(each.pods, "pod"), each.first_pod, printable(reason));
  return text;
}

std::string Shadow::summary() const {
  const auto& [best, below, lower_tier, infeasible, held, races, points, widest] = counts_;
  const std::size_t open = races_.open_cases();
  return fmt::format(
      "Judged {}: {} on a best node, {} on a feasible node below the best (by {:.1f} points on average, {} at most), "
      "{} in a race but feasible, {} in a lower tier, {} held back, {} on an infeasible node.{}",
      counted(counts_.judged(), "binding"), best, below,
      static_cast<double>(points) / static_cast<double>(std::max<std::uint64_t>(below, 1)), widest, races, lower_tier,
      held, infeasible,
      open != 0 ? fmt::format(" {} more looked infeasible, and may yet have proved races.", open) : "");
}

}  // namespace berth
