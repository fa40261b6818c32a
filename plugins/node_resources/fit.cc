#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/cluster/room.h"
#include "framework/model/cache_key.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/extender.h"
#include "framework/profile/profile.h"
#include "framework/support/recent_cache.h"
#include "plugins/entries.h"
#include "plugins/node_resources/kernels.h"
#include "plugins/node_resources/scoring_strategy.h"

namespace berth {
namespace {

constexpr std::string_view kFit = "NodeResourcesFit";
constexpr std::string_view kLeastAllocated = "NodeResourcesLeastAllocated";
constexpr std::string_view kMostAllocated = "NodeResourcesMostAllocated";

class Allocation : public ScorePlugin {
 public:
  explicit Allocation(ScoringStrategy strategy) : strategy_(std::move(strategy)) {}

  [[nodiscard]] Reads reads() const override { return Reads::kNodeAndPods; }
  std::int64_t score(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return strategy_.score(pod, node);
  }
  void plan_score(const Pod& pod, Planner& planner) override { strategy_.plan(pod, planner); }

 private:
  ScoringStrategy strategy_;
};

Obstacle lack_of(std::string_view name, std::int64_t wanted, std::int64_t left, std::int64_t capacity) {
  if (name == kPods) return {fmt::format("is at its limit of {} pods", capacity), "take a pod off the node"};
  return {fmt::format("{} short of {} ({} wanted, {} free)", format_amount(name, wanted - left), name,
                      format_amount(name, wanted), format_amount(name, left)),
          capacity == 0        ? fmt::format("do without {}", name)
          : wanted <= capacity ? fmt::format("free {} on the node", name)
                               : fmt::format("request less {}", name),
          static_cast<double>(wanted - left) / static_cast<double>(wanted)};
}

class Fit final : public FilterPlugin, public Allocation, public ExplainPlugin {
 public:
  explicit Fit(const PluginContext& context)
      : Allocation(ScoringStrategy(context.handle, context.args["scoringStrategy"])),
        cluster_(context.handle.cluster()),
        profile_name_(context.profile.name()),
        room_(cluster_.index<Room>()),
        ignored_(context.args["ignoredResources"].texts()),
        ignored_groups_(context.args["ignoredResourceGroups"].texts()) {
    context.args.allow_only({"scoringStrategy", "ignoredResources", "ignoredResourceGroups"});
    for (const auto& extender : context.handle.extenders()) {
      for (const auto& resource : extender->config().managed_resources) {
        if (resource.ignored_by_scheduler) ignored_.push_back(resource.name);
      }
    }
  }

  [[nodiscard]] EventMask wake_events(const Pod& pod) const override {
    const EventMask providers = pod.shape->extended_requests.empty() ? EventMask{0} : kObjectChanged;
    return kNodeAdded | kNodeAllocatableChanged | kPodRemoved | kPodRequestsChanged | providers;
  }

  // It is enough that the node is large enough, since preemption may make the room.
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (event.node == nullptr) return event.is(kObjectChanged) && room_.has_just_changed();
    bool large_enough = true;
    for_each_checked(pod, *event.node, [&](std::string_view name, std::int64_t amount) {
      large_enough &= amount <= event.node->node->allocatable.get(name);
    });
    return large_enough;
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kMayHelp;
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    lacking_.clear();
    bool hopeless = false;
    for_each_checked(pod, node, [&](std::string_view name, std::int64_t amount) {
      const std::int64_t capacity = node.node->allocatable.get(name);
      if (amount <= __int128{capacity} - node.requested.get(name)) return;
      lacking_.append(name).push_back('\0');
      hopeless |= amount > capacity && name != kPods;
    });
    return lacking_.empty() ? Status::success() : refusal(hopeless);
  }

  [[nodiscard]] bool still_allows(const Pod& pod, const NodeInfo& node) const override {
    bool fits = true;
    for_each_checked(pod, node, [&](std::string_view name, std::int64_t /*amount*/) {
      fits &= node.requested.get(name) <= node.node->allocatable.get(name);
    });
    return fits;
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    const bool has_extended = !pod.shape->extended_requests.empty();
    bool has_provided = false;
    if (has_extended) planner.depends_on({&room_.revision()});
    for_each_checked(pod, [&](std::string_view name, std::int64_t amount) {
      if (!has_extended || !room_.serves(profile_name_, name)) return planner.require_room(name, amount);
      has_provided = true;
      planner.group_by(CacheKey::of(name, amount), [&] {
        const auto lack = [name = std::string(name), amount](const NodeInfo& node) {
          const std::int64_t capacity = node.node->allocatable.get(name);
          return capacity == 0 || amount <= capacity - node.requested.get(name) ? 0 : amount <= capacity ? 1 : 2;
        };
        return Column{lack, &cluster_.change_journal()};
      });
    });
    if (has_provided) return;
    planner.tells_reasons();
    planner.check_on_node(NodeCheck::kRequests);
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    for_each_checked(pod, node, [&](std::string_view name, std::int64_t wanted) {
      const std::int64_t capacity = node.node->allocatable.get(name);
      const std::int64_t left = capacity - std::min(node.requested.get(name), capacity);
      if (wanted > left) found.push_back(lack_of(name, wanted, left, capacity));
    });
    return found;
  }

 private:
  template <class Visit>
  void for_each_checked(const Pod& pod, Visit&& visit) const {
    pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
      if (!is_ignored(name)) visit(name, amount);
    });
  }

  // Leaves out a resource that another plugin provides on this node.
  template <class Visit>
  void for_each_checked(const Pod& pod, const NodeInfo& node, Visit&& visit) const {
    if (pod.shape->extended_requests.empty()) return for_each_checked(pod, visit);
    for_each_checked(pod, [&](std::string_view name, std::int64_t amount) {
      if (node.node->allocatable.get(name) != 0 || !room_.serves(profile_name_, name)) visit(name, amount);
    });
  }

  [[nodiscard]] bool is_ignored(std::string_view name) const {
    const std::size_t slash = name.find('/');
    if (slash == std::string_view::npos || name.find("kubernetes.io/") != std::string_view::npos) return false;
    return std::ranges::count(ignored_, name) != 0 || std::ranges::count(ignored_groups_, name.substr(0, slash)) != 0;
  }

  Status refusal(bool hopeless) {
    Status& status = refusals_[lacking_][hopeless ? 1 : 0];
    if (!status.ok()) return status;
    std::vector<std::string> reasons = absl::StrSplit(lacking_, '\0', absl::SkipEmpty());
    for (std::string& reason : reasons) reason = reason == kPods ? "Too many pods" : reason.insert(0, "Insufficient ");
    return status = Status(hopeless ? Status::Code::kUnresolvable : Status::Code::kUnschedulable, std::move(reasons));
  }

  Cluster& cluster_;
  std::string profile_name_;
  const Room& room_;
  std::vector<std::string> ignored_;
  std::vector<std::string> ignored_groups_;
  std::string lacking_;
  RecentCache<std::string, std::array<Status, 2>> refusals_{256};
};

// Fit's score was once a plugin for each strategy. A profile that uses one of them means it in place of that score.
void honour_older_names(ProfileConfig& config) {
  PluginSet& score = config.points[static_cast<std::size_t>(Point::kScore)];
  const auto listed = [&](std::vector<PluginRef> PluginSet::*list, std::string_view name) {
    return std::ranges::count(score.*list, name, &PluginRef::name) +
               std::ranges::count(config.multi_point.*list, name, &PluginRef::name) >
           0;
  };
  const auto configured = [&](const PluginArgs& args) { return args.plugin.name == kLeastAllocated; };
  const bool least_off = listed(&PluginSet::disabled, kLeastAllocated);
  bool replaced = listed(&PluginSet::enabled, kLeastAllocated) || listed(&PluginSet::enabled, kMostAllocated);
  if (!replaced && !least_off && std::ranges::any_of(config.args, configured)) {
    score.enabled.push_back({std::string(kLeastAllocated)});
    replaced = true;
  }
  if (replaced || least_off) score.disabled.push_back({std::string(kFit)});
}

}  // namespace

void add_node_resources_fit(Registry& registry) {
  registry.add(default_entry<Fit>(std::string(kFit)));
  for (const std::string_view name : {kLeastAllocated, kMostAllocated}) {
    const auto type =
        name == kLeastAllocated ? ScoringStrategy::Type::kLeastAllocated : ScoringStrategy::Type::kMostAllocated;
    registry.add({std::string(name), [type](const PluginContext& context) {
                    context.args.allow_only({"resources"});
                    return std::make_unique<Allocation>(
                        ScoringStrategy(context.handle, type, context.args["resources"]));
                  }});
  }
  registry.add_rewrite(honour_older_names);
  add_resource_kernels(registry);
}

}  // namespace berth
