#include "cli/run/shadow.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>
#include <variant>

#include "cli/table.h"

namespace berth {

Shadow::Shadow(Scheduler& scheduler, Report report) : scheduler_(scheduler), report_(std::move(report)) {
  scheduler.set_authority(this);
  scheduler.add_observer(this);
}

void Shadow::before_change(const Change& change) {
  const auto* bound = std::get_if<PodPtr>(&change.object);
  if (!synced_ || bound == nullptr || change.deleted || (*bound)->node_name.empty()) return;
  const std::string& node = (*bound)->node_name;
  const PodPtr pod = scheduler_.find_pending((*bound)->uid);
  if (!pod) return;
  const Explanation explanation = scheduler_.explain(pod, scheduler_.handle().now());
  if (const auto scored = std::ranges::find(explanation.feasible, node, &Explanation::Feasible::node);
      scored != explanation.feasible.end()) {
    const std::int64_t gap = explanation.feasible.front().total - scored->total;
    ++(gap == 0 ? tally_.best : tally_.below_best);
    tally_.points_below += gap;
    tally_.widest_gap = std::max(tally_.widest_gap, gap);
    spdlog::debug("{} went to {}, {} points below {}", pod->key(), node, gap, explanation.feasible.front().node);
    return report_(gap == 0 ? "best" : "below_best", gap);
  }
  const bool outranked = std::ranges::count(explanation.outranked, node) != 0;
  const auto rejected = std::ranges::find(explanation.rejected, node, &Explanation::Rejected::node);
  ++(outranked ? tally_.lower_tier : tally_.infeasible);
  spdlog::info("{} went to {}, which Berth would not allow: {}", pod->key(), node,
               outranked                                ? "a higher tier has room"
               : rejected != explanation.rejected.end() ? absl::StrJoin(rejected->reasons, ", ")
                                                        : "the node is not known yet");
  report_(outranked ? "lower_tier" : "infeasible", std::nullopt);
}

std::string Shadow::summary() const {
  const auto& [best, below, lower_tier, infeasible, points, widest] = tally_;
  return fmt::format(
      "Judged {}: {} on a best node, {} on a feasible node below the best (by {:.1f} points on average, {} at most), "
      "{} in a lower tier, {} on an infeasible node.",
      counted(best + below + lower_tier + infeasible, "binding"), best, below,
      static_cast<double>(points) / static_cast<double>(std::max<std::uint64_t>(below, 1)), widest, lower_tier,
      infeasible);
}

}  // namespace berth
