#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/json/json_text.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/stand_in.h"
#include "framework/profile/profile.h"
#include "plugins/entries.h"
#include "plugins/gangs/attempt.h"
#include "plugins/gangs/gang_controller.h"

namespace berth {
namespace gangs {
namespace {

constexpr const char* kCoscheduling = "Coscheduling";

GangSettings read_settings(const Settings& args, const std::string& profile) {
  // The last three are Coscheduling's. They tune how long members wait for each other, which here they never do.
  args.allow_only({"permitWaitingTimeSeconds", "holdRoomAfter", "holdRoomFor", "admitEmptyVolcanoGroups",
                   "podGroupBackoffSeconds", "podGroupRejectPercentage", "deniedPGExpirationTimeSeconds"});
  GangSettings settings;
  if (const std::int64_t seconds = args["permitWaitingTimeSeconds"].integer(0, 0, 1'000'000'000); seconds > 0)
    settings.timeout = std::chrono::seconds(seconds);
  settings.hold_room_after = args["holdRoomAfter"].duration(settings.hold_room_after);
  settings.hold_room_for = args["holdRoomFor"].duration(settings.hold_room_for);
  settings.admits_empty_volcano_groups = args["admitEmptyVolcanoGroups"].boolean(profile == "volcano");
  return settings;
}

std::string summary_json(const Gang& gang) {
  return fmt::format(R"({{"name":{},"apiVersion":"{}","minMember":{},"bound":{},"pending":{}}})",
                     json_string(gang.title.substr(gang.title.find(' ') + 1)), api_version_of(gang.api), gang.minimum(),
                     gang.bound.size(), gang.pending.size());
}

// Whether the other members are useless without `lost`. Only the minimums that the loss touches count, since the pods
// of another task may have finished their work.
bool breaks(const PodGroup::Spec& spec, const GangIndex::Survivors& survivors,
            const absl::flat_hash_set<const Pod*>& lost) {
  if (spec.disruption != PodGroup::Disruption::kRestIfBelowMinimum)
    return spec.disruption == PodGroup::Disruption::kRest;
  if (survivors.pods.size() < spec.min_member + lost.size()) return true;
  std::map<std::string_view, std::size_t> lost_by_task;
  for (const Pod* pod : lost) ++lost_by_task[task_of(*pod)];
  return std::ranges::any_of(spec.min_task_member, [&](const auto& minimum) {
    const auto loss = lost_by_task.find(minimum.first);
    const auto had = survivors.by_task.find(minimum.first);
    return loss != lost_by_task.end() && had != survivors.by_task.end() && had->second < minimum.second + loss->second;
  });
}

// Places the pods of a PodGroup all together or not at all.
class GangsPlugin final : public GroupPlugin, public PreFilterPlugin, public VictimPlugin, public ExplainPlugin {
 public:
  explicit GangsPlugin(const PluginContext& context)
      : handle_(context.handle),
        index_(context.handle.cluster().index<GangIndex>()),
        domains_(context.handle.cluster()),
        settings_(read_settings(context.args, context.profile.name())) {
    index_.set_settings(context.profile.name(), settings_);
  }

  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  // The controller wakes a gang whose group or members change.
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodRemoved | kPodRequestsChanged | kNodeAdded | kNodeLabelsChanged | kNodeAllocatableChanged |
           kNodeTaintsChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& /*event*/) const override {
    const Gang* gang = index_.find(pod);
    return gang != nullptr && index_.lacks_room(*gang);
  }

  // A member that nothing ties to the others any more is scheduled like any other pod.
  [[nodiscard]] bool takes(const Pod& pod) const override {
    const Gang* gang = index_.find(pod);
    if (gang == nullptr) return false;
    if (!gang->group || !gang->group->unreadable.empty() || !gang->group->spec.topology.empty()) return true;
    if (gang->staying() == 0) return gang->minimum() > 1 || gang->group->spec.min_resources != Resources();
    return gang->staying() < gang->minimum();
  }

  [[nodiscard]] bool goes_first(const Pod& pod) const override {
    const Gang* gang = index_.find(pod);
    return gang != nullptr && gang->is_half_bound();
  }

  GroupResult schedule_group(const PodPtr& pod, Draft& draft) override {
    return Attempt(handle_, index_, domains_, *index_.find(*pod), settings_, draft, confinement_).run(pod);
  }

  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& /*pod*/) override {
    PreFilterResult result = confinement_ ? Status::success() : Status::skip();
    result.node_names = confinement_;
    return result;
  }

  void add_dependants(const Pod& /*preemptor*/, std::vector<const Pod*>& victims) const override {
    std::map<std::string_view, std::pair<const Gang*, absl::flat_hash_set<const Pod*>>> losses;  // By the gang's key.
    for (const Pod* victim : victims) {
      const Gang* gang = gang_of(*victim);
      if (gang == nullptr || victim->terminating || handle_.is_being_evicted(victim->uid)) continue;
      losses[gang->key].first = gang;
      losses[gang->key].second.insert(victim);
    }
    for (const auto& [key, loss] : losses) {
      const GangIndex::Survivors& survivors = index_.survivors_of(*loss.first, handle_);
      if (!breaks(loss.first->group->spec, survivors, loss.second)) continue;
      std::ranges::copy_if(survivors.pods, std::back_inserter(victims),
                           [&lost = loss.second](const Pod* pod) { return !lost.contains(pod); });
    }
  }

  [[nodiscard]] std::string group_of(const Pod& pod) const override {
    const Gang* gang = gang_of(pod);
    return gang != nullptr ? gang->title : "";
  }

  void add_remarks(const CycleState& /*state*/, const Pod& pod, const Explanation& /*explanation*/,
                   Remarks& remarks) override {
    const Gang* gang = index_.find(pod);
    if (gang == nullptr) return;
    remarks.details.emplace_back("gang", summary_json(*gang));
    if (!gang->group) return;
    if (takes(pod)) {
      remarks.advice.push_back(
          fmt::format("the pod is placed together with the rest of {}, which needs {} and has {} bound; "
                      "the nodes are judged here for this pod alone",
                      gang->title, gang->minimum(), gang->bound.size()));
    }
    for (const std::string& note : gang->group->spec.unhonoured) remarks.advice.push_back(gang->title + ": " + note);
  }

 private:
  [[nodiscard]] const Gang* gang_of(const Pod& pod) const {
    const Gang* gang = index_.find(pod);
    return gang != nullptr && gang->group ? gang : nullptr;
  }

  Handle& handle_;
  GangIndex& index_;
  DomainCache domains_;
  GangSettings settings_;
  std::optional<std::vector<std::string>> confinement_;  // See Layout::Context.
};

// Adds the gangs to a simulation's result, with the fields that were not honoured.
class GangReport final : public StandIn {
 public:
  explicit GangReport(SimulatedCluster& cluster) : cluster_(cluster) {}

  void on_change(const Change& change) override {
    const Ptr<PodGroup> group = change.deleted ? nullptr : as_pod_group(&change.object);
    if (!group) return;
    for (const std::string& note : group->spec.unhonoured) cluster_.report_unmodelled("PodGroup/" + group->key(), note);
  }

  [[nodiscard]] std::vector<ResultSection> result_sections() override {
    const std::vector<const Gang*> gangs = cluster_.handle().cluster().index<GangIndex>().all();
    if (gangs.empty()) return {};
    const auto append = [](std::string* out, const Gang* gang) { out->append(summary_json(*gang)); };
    ResultSection section{
        "gangs", '[' + absl::StrJoin(gangs, ",", append) + ']', {{"GANG", "MINIMUM", "BOUND", "PENDING"}}};
    for (const Gang* gang : gangs) {
      section.table.push_back({gang->title.substr(gang->title.find(' ') + 1), std::to_string(gang->minimum()),
                               std::to_string(gang->bound.size()), std::to_string(gang->pending.size())});
    }
    return {std::move(section)};
  }

 private:
  SimulatedCluster& cluster_;
};

// Coscheduling is named at the extension points that it serves, and sorts the queue. This plugin needs none of that.
void accept_coscheduling(ProfileConfig& config) {
  const auto is_coscheduling = [](const PluginRef& plugin) { return plugin.name == kCoscheduling; };
  bool is_enabled = std::ranges::any_of(config.multi_point.enabled, is_coscheduling);
  const bool is_in_multi_point = is_enabled;
  for (PluginSet& point : config.points) {
    is_enabled |= std::erase_if(point.enabled, is_coscheduling) != 0;
    std::erase_if(point.disabled, is_coscheduling);
  }
  if (!is_enabled) return;
  if (!is_in_multi_point) config.multi_point.enabled.push_back({kCoscheduling});
  PluginSet& queue_sort = config.points[static_cast<std::size_t>(Point::kQueueSort)];
  if (queue_sort.enabled.empty()) queue_sort = {{{"PrioritySort"}}, {{"*"}}};
}

}  // namespace
}  // namespace gangs

void add_gangs(Registry& registry) {
  Registry::Entry entry = default_entry<gangs::GangsPlugin>(gangs::kPluginName);
  entry.aliases = {gangs::kCoscheduling};
  registry.add(std::move(entry));
  registry.add_rewrite(gangs::accept_coscheduling);
  gangs::add_pod_group_kinds(registry);
  registry.add_controller<gangs::GangController>(gangs::kPluginName);
  registry.add_rights(gangs::kPluginName, {"", "pods/eviction", {"create"}});
  registry.add_rights(gangs::kPluginName, {"scheduling.volcano.sh", "podgroups", {"patch"}});
  registry.add_stand_in(gangs::kPluginName,
                        [](SimulatedCluster& cluster) { return std::make_unique<gangs::GangReport>(cluster); });
}

}  // namespace berth
