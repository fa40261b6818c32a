#include "framework/profile/profile.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "framework/plugin/group.h"
#include "framework/plugin/trial_changes.h"
#include "framework/profile/diagnosis.h"

namespace berth {
namespace {

void narrow(std::optional<std::vector<std::string>>& names, std::vector<std::string> more) {
  std::ranges::sort(more);
  more.erase(std::unique(more.begin(), more.end()), more.end());
  if (names) std::erase_if(more, [&](const std::string& name) { return !std::ranges::binary_search(*names, name); });
  names = std::move(more);
}

Status no_node_in_common(const std::vector<std::string>& plugins) {
  if (plugins.size() == 1) return Status::unresolvable("node(s) didn't satisfy plugin " + plugins.front());
  return Status::unresolvable("node(s) didn't satisfy plugin(s) [" + absl::StrJoin(plugins, " ") + "] simultaneously");
}

PodTest either(PodTest some, PodTest others) {
  if (!some || !others) return some ? std::move(some) : std::move(others);
  return [some = std::move(some), others = std::move(others)](const Pod& pod) { return some(pod) || others(pod); };
}

}  // namespace

bool Profile::has_plugin(std::string_view name) const {
  return std::ranges::any_of(slots_, [&](const Slot& slot) { return slot.entry->name == name; });
}

const Plugin& Profile::plugin_of(PluginMask plugin) const { return *slots_.at(std::countr_zero(plugin)).plugin; }

const std::string& Profile::name_of(PluginMask plugin) const { return slots_.at(std::countr_zero(plugin)).entry->name; }

std::vector<std::string> Profile::names_of(PluginMask plugins) const {
  std::vector<std::string> names;
  for (; plugins != 0; plugins &= plugins - 1) names.push_back(name_of(plugins));
  std::ranges::sort(names);
  return names;
}

Status Profile::blame(const Status& error, std::string_view point, PluginMask plugin) const {
  return Status::error("running " + std::string(point) + " plugin \"" + name_of(plugin) + "\": " + error.message());
}

Verdict Profile::verdict_of(Status status, std::string_view point, PluginMask plugin) const {
  return {status.rejected() ? std::move(status) : blame(status, point, plugin), plugin};
}

Reads Profile::filters_read(const CycleState& state) const {
  Reads most = state.is_pod_specific ? Reads::kAnything : Reads::kNode;
  for (const auto& filter : points_.filter) {
    if ((filter.bit & state.skipped_filters) == 0) most = std::max(most, filter->reads());
  }
  return most;
}

bool Profile::may_help(PluginMask plugins, const Pod& pod, const ClusterEvent& event) const {
  if (plugins == 0) return true;
  for (; plugins != 0; plugins &= plugins - 1) {
    if (plugin_of(plugins).is_helped_by(pod, event)) return true;
  }
  return false;
}

bool Profile::annotations_may_help(PluginMask plugins, const Pod& before, const Pod& after) const {
  for (; plugins != 0; plugins &= plugins - 1) {
    if (plugin_of(plugins).is_helped_by_annotations(before, after)) return true;
  }
  return false;
}

Verdict Profile::pre_enqueue(const Pod& pod) const {
  for (const auto& each : points_.pre_enqueue) {
    if (Status status = each->pre_enqueue(pod); !status.ok()) return {std::move(status), each.bit};
  }
  return {};
}

Profile::PreFiltered Profile::pre_filter(CycleState& state, const Pod& pod) const {
  PreFiltered outcome;
  PluginMask narrowers = 0;
  for (const auto& each : points_.pre_filter) {
    PreFilterResult result = each->pre_filter(state, pod);
    if (result.status.skipped()) {
      state.skipped_filters |= each.bit;
    } else if (result.status.code() == Status::Code::kUnschedulable) {
      // The others still run, since preemption needs their state.
      outcome.verdict = {std::move(result.status), each.bit};
    } else if (!result.status.ok()) {
      return {verdict_of(std::move(result.status), "PreFilter", each.bit)};
    } else if (result.node_names) {
      narrowers |= each.bit;
      narrow(outcome.node_names, std::move(*result.node_names));
      if (outcome.node_names->empty()) return {{no_node_in_common(names_of(narrowers)), narrowers}};
    }
  }
  const std::span<const TrialChange> changes = trial_changes(state);
  for (const auto& [other, node, count] : changes) {
    for (const auto& each : points_.pre_filter) {
      if ((each.bit & state.skipped_filters) != 0) continue;
      count > 0 ? each->add_pod(state, pod, *other, *node) : each->remove_pod(state, pod, *other, *node);
    }
  }
  // As in preemption, a refusal that removing pods may cure is left to the plugin's Filter once pods have moved.
  if (!changes.empty()) outcome.verdict.status = Status::success();
  if (outcome.verdict.status.ok()) outcome.verdict.plugins = narrowers;
  return outcome;
}

Verdict Profile::left_out_by(PluginMask plugins) const {
  return {Status::unresolvable("node(s) didn't satisfy plugin(s) [" + absl::StrJoin(names_of(plugins), " ") + "]"),
          plugins};
}

Verdict Profile::run_filters(const CycleState& state, const Pod& pod, const NodeInfo& node, PluginMask plugins) const {
  plugins &= ~state.skipped_filters;
  if (plugins == 0) return {};
  for (const auto& each : points_.filter) {
    if ((each.bit & plugins) == 0) continue;
    Status status = each->filter(state, pod, node);
    if (status.ok()) continue;
    if (status.rejected()) return {std::move(status), each.bit};
    // kube-scheduler words this error differently from those of the other extension points.
    return {Status::error("running \"" + name_of(each.bit) + "\" filter plugin: " + status.message()), each.bit};
  }
  return {};
}

PodTest Profile::shielded_from(const Pod& preemptor) const {
  PodTest all;
  for (const auto& each : points_.victim) all = either(std::move(all), each->shielded_from(preemptor));
  return all;
}

PodTest Profile::claimable_by(const Pod& claimant) const {
  PodTest all;
  for (const auto& each : points_.victim) all = either(std::move(all), each->claimable_by(claimant));
  return all;
}

bool Profile::outranks(const Pod& pod, const Pod& other) const {
  if (other.priority() >= pod.priority()) return false;
  const PodTest is_shielded = shielded_from(pod);
  return !is_shielded || !is_shielded(other);
}

Verdict Profile::filter(const CycleState& state, const Pod& pod, const NodeInfo& node) const {
  const auto counts = [&](const Pod* other) { return other->uid != pod.uid && !outranks(pod, *other); };
  if (std::ranges::any_of(node.nominees, counts)) {
    CycleState crowded_state = state;
    NodeInfo crowded = node;
    for (const Pod* nominee : node.nominees) {
      if (counts(nominee)) add_pod(crowded_state, pod, *nominee, crowded);
    }
    if (Verdict verdict = run_filters(crowded_state, pod, crowded, kAllPlugins); !verdict.status.ok()) return verdict;
  }
  return run_filters(state, pod, node, kAllPlugins);
}

void Profile::add_pod(CycleState& state, const Pod& pod, const Pod& other, NodeInfo& node) const {
  node.add(other);
  for (const auto& each : points_.pre_filter) {
    if ((each.bit & state.skipped_filters) == 0) each->add_pod(state, pod, other, node);
  }
}

void Profile::remove_pod(CycleState& state, const Pod& pod, const Pod& other, NodeInfo& node) const {
  node.remove(other);
  for (const auto& each : points_.pre_filter) {
    if ((each.bit & state.skipped_filters) == 0) each->remove_pod(state, pod, other, node);
  }
}

bool Profile::has_tiers(const CycleState& state) const {
  return std::ranges::any_of(points_.tier, [&](const auto& each) { return (each.bit & state.skipped_filters) == 0; });
}

Tier Profile::tier(const CycleState& state, const Pod& pod, const NodeInfo& node) const {
  Tier tier;
  for (const auto& each : points_.tier) {
    if ((each.bit & state.skipped_filters) == 0) tier.push_back(each->tier(state, pod, node));
  }
  return tier;
}

PostFilterResult Profile::post_filter(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis) const {
  PostFilterResult merged;
  std::vector<std::string> reasons;
  for (const auto& each : points_.post_filter) {
    PostFilterResult result = each->post_filter(state, pod, diagnosis);
    if (merged.follow_up) {
      result.follow_up = [first = std::move(merged.follow_up), second = std::move(result.follow_up)] {
        first();
        if (second) second();
      };
    }
    if (result.status.code() != Status::Code::kUnschedulable) return result;
    merged.follow_up = std::move(result.follow_up);
    if (result.nominated_node) merged.nominated_node = std::move(result.nominated_node);
    reasons.insert(reasons.end(), result.status.reasons().begin(), result.status.reasons().end());
  }
  merged.status = Status(Status::Code::kUnschedulable, std::move(reasons));
  return merged;
}

Status Profile::pre_score(CycleState& state, const Pod& pod, std::span<const Candidate> candidates,
                          PluginMask& plugins) const {
  for (const auto& each : points_.pre_score) {
    if ((each.bit & plugins) == 0) continue;
    const Status status = each->pre_score(state, pod, candidates);
    if (status.skipped()) {
      plugins &= ~each.bit;
    } else if (!status.ok()) {
      return blame(status, "PreScore", each.bit);
    }
  }
  return Status::success();
}

Status Profile::score(const CycleState& state, const Pod& pod, std::span<const Candidate> candidates,
                      PluginMask plugins, std::span<std::int64_t> totals, const ScoreSink& sink) const {
  absl::InlinedVector<std::int64_t, 32> buffer(candidates.size());
  const std::span scores(buffer.data(), buffer.size());
  for (const auto& each : points_.score) {
    if ((each.bit & plugins) == 0) continue;
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] = each->score(state, pod, *candidates[i].node);
    if (const Status status = each->normalize(state, pod, candidates, scores); !status.ok()) {
      return blame(status, "Score", each.bit);
    }
    for (std::size_t i = 0; i < scores.size(); ++i) {
      if (scores[i] < 0 || scores[i] > kMaxNodeScore) {
        return blame(Status::error("score " + std::to_string(scores[i]) + " is outside 0..100"), "Score", each.bit);
      }
      totals[i] += scores[i] *= each.weight;
    }
    if (sink) sink(each.bit, scores);
  }
  return Status::success();
}

Verdict Profile::reserve(CycleState& state, const Pod& pod, const NodeInfo& node) const {
  for (const auto& each : points_.reserve) {
    if (Status status = each->reserve(state, pod, node); !status.ok())
      return verdict_of(std::move(status), "Reserve", each.bit);
  }
  return {};
}

void Profile::unreserve(CycleState& state, const Pod& pod, const std::string& node_name) const {
  for (auto each = points_.reserve.rbegin(); each != points_.reserve.rend(); ++each)
    (*each)->unreserve(state, pod, node_name);
}

}  // namespace berth
