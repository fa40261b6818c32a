#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/registry.h"

namespace berth {

class ExplainPlugin;
class GroupPlugin;
class VictimPlugin;

// A set of a profile's plugins: one bit for each slot.
using PluginMask = std::uint64_t;
inline constexpr PluginMask kAllPlugins = ~PluginMask{0};

template <class T>
struct Enabled {
  T* plugin = nullptr;
  PluginMask bit = 0;
  std::int32_t weight = 1;

  T* operator->() const { return plugin; }
};

// A status, and the plugins that gave it.
struct Verdict {
  Status status;
  PluginMask plugins = 0;
};

using Tier = absl::InlinedVector<std::int64_t, 2>;

// One scheduler name's plugins, which it owns, and the rules for running them together. For the scheduler's thread
// only. A plugin's failure comes back as an error Status that names the plugin.
class Profile {
 public:
  struct Points {
    std::vector<Enabled<PreEnqueuePlugin>> pre_enqueue;
    std::vector<Enabled<QueueSortPlugin>> queue_sort;
    std::vector<Enabled<PreFilterPlugin>> pre_filter;
    std::vector<Enabled<FilterPlugin>> filter;
    std::vector<Enabled<TierPlugin>> tier;
    std::vector<Enabled<PostFilterPlugin>> post_filter;
    std::vector<Enabled<PreScorePlugin>> pre_score;
    std::vector<Enabled<ScorePlugin>> score;
    std::vector<Enabled<ReservePlugin>> reserve;
    std::vector<Enabled<PermitPlugin>> permit;
    std::vector<Enabled<PreBindPlugin>> pre_bind;
    std::vector<Enabled<BindPlugin>> bind;
    std::vector<Enabled<PostBindPlugin>> post_bind;
    std::vector<Enabled<ExplainPlugin>> explain;
    std::vector<Enabled<GroupPlugin>> group;
    std::vector<Enabled<VictimPlugin>> victim;
  };
  // With a success, `verdict.plugins` are those that narrowed the nodes.
  struct PreFiltered {
    Verdict verdict;
    std::optional<std::vector<std::string>> node_names;  // Sorted.

    [[nodiscard]] bool leaves_out(const NodeInfo& node) const {
      return node_names && !std::ranges::binary_search(*node_names, node.name());
    }
    // Whether every plugin has prepared its state. That is also so after a refusal that preemption may cure.
    [[nodiscard]] bool can_filter() const {
      return verdict.status.ok() || verdict.status.code() == Status::Code::kUnschedulable;
    }
  };
  // One plugin's normalised and weighted scores for all candidates.
  using ScoreSink = std::function<void(PluginMask plugin, std::span<const std::int64_t> scores)>;

  // Throws InputError. Appends remarks on the configuration to `warnings`.
  Profile(const Registry& registry, ProfileConfig config, Handle& handle, std::vector<std::string>& warnings);
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Points& points() const { return points_; }
  [[nodiscard]] bool has_plugin(std::string_view name) const;
  // Both are about the plugin with the lowest bit in the mask.
  [[nodiscard]] const Plugin& plugin_of(PluginMask plugin) const;
  [[nodiscard]] const std::string& name_of(PluginMask plugin) const;
  [[nodiscard]] std::vector<std::string> names_of(PluginMask plugins) const;
  // The most that any filter reads, of those that `state` does not skip.
  [[nodiscard]] Reads filters_read(const CycleState& state) const;
  [[nodiscard]] bool may_help(PluginMask plugins, const Pod& pod, const ClusterEvent& event) const;
  [[nodiscard]] bool annotations_may_help(PluginMask plugins, const Pod& before, const Pod& after) const;

  [[nodiscard]] Verdict pre_enqueue(const Pod& pod) const;
  // If `state` comes from a Trial, the plugins are then told of the trial's changes.
  [[nodiscard]] PreFiltered pre_filter(CycleState& state, const Pod& pod) const;
  // The verdict on a node that is not among those that these PreFilter plugins named.
  [[nodiscard]] Verdict left_out_by(PluginMask plugins) const;
  // The first refusal among `plugins`. Takes no notice of nominees.
  [[nodiscard]] Verdict run_filters(const CycleState& state, const Pod& pod, const NodeInfo& node,
                                    PluginMask plugins) const;
  // What all VictimPlugins say.
  [[nodiscard]] PodTest shielded_from(const Pod& preemptor) const;
  [[nodiscard]] PodTest claimable_by(const Pod& claimant) const;
  // Whether the pod's priority lets it take the room of the other, which is placed or nominated.
  [[nodiscard]] bool outranks(const Pod& pod, const Pod& other) const;
  // The pod must fit both with and without those of the node's nominees that it does not outrank.
  [[nodiscard]] Verdict filter(const CycleState& state, const Pod& pod, const NodeInfo& node) const;
  // Put `other` on a copy of a node, or take it off, and bring a copy of `pod`'s state in line. Trial uses these.
  void add_pod(CycleState& state, const Pod& pod, const Pod& other, NodeInfo& node) const;
  void remove_pod(CycleState& state, const Pod& pod, const Pod& other, NodeInfo& node) const;
  [[nodiscard]] bool has_tiers(const CycleState& state) const;
  [[nodiscard]] Tier tier(const CycleState& state, const Pod& pod, const NodeInfo& node) const;
  [[nodiscard]] PostFilterResult post_filter(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis) const;
  // Takes the plugins that skip out of `plugins`.
  Status pre_score(CycleState& state, const Pod& pod, std::span<const Candidate> candidates, PluginMask& plugins) const;
  // Adds to `totals`. `sink` may be null.
  Status score(const CycleState& state, const Pod& pod, std::span<const Candidate> candidates, PluginMask plugins,
               std::span<std::int64_t> totals, const ScoreSink& sink) const;
  // The pod is already on `node` in the Cluster. Whatever reserve() answers, unreserve() undoes it.
  Verdict reserve(CycleState& state, const Pod& pod, const NodeInfo& node) const;
  void unreserve(CycleState& state, const Pod& pod, const std::string& node_name) const;
  // For a plugin's answer that is no success. A rejection stays as it is, and anything else is blamed on the plugin.
  [[nodiscard]] Verdict verdict_of(Status status, std::string_view point, PluginMask plugin) const;
  // An error that names the plugin and the extension point.
  [[nodiscard]] Status blame(const Status& error, std::string_view point, PluginMask plugin) const;

 private:
  struct Slot {
    const Registry::Entry* entry = nullptr;
    std::unique_ptr<Plugin> plugin;
  };
  class Builder;

  std::string name_;
  std::vector<Slot> slots_;
  Points points_;
};

}  // namespace berth
