#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/json/json_text.h"
#include "framework/json/quantity.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/stand_in.h"
#include "framework/profile/profile.h"
#include "plugins/entries.h"
#include "plugins/gangs/attempt.h"
#include "plugins/gangs/gang_controller.h"
#include "plugins/gangs/pod_ends.h"

namespace berth {
namespace gangs {
namespace {

constexpr const char* kCoscheduling = "Coscheduling";
// A CRD may be installed together with its first pods, and Berth takes a moment to notice it.
constexpr Duration kApiMayAppearWithin = std::chrono::seconds(5);

// Each item is like "nvidia.com/gpu=8".
Resources read_amounts(const Settings& list) {
  Resources amounts;
  for (const Settings& item : list.items()) {
    const std::string text = item.text();
    const std::size_t sign = text.find('=');
    const std::optional<Millis> amount =
        sign != std::string::npos ? parse_quantity(text.substr(sign + 1)) : std::nullopt;
    if (sign == 0 || amount.value_or(0) == 0) item.reject("must be a resource and an amount, such as nvidia.com/gpu=8");
    amounts.set(text.substr(0, sign), to_amount(text.substr(0, sign), *amount));
  }
  return amounts;
}

GangSettings read_settings(const Settings& args, const std::string& profile) {
  // The last three are Coscheduling's. They tune how long members wait for each other, which here they never do.
  args.allow_only({"permitWaitingTimeSeconds", "holdRoomAfter", "holdRoomFor", "holdRoomForPodsFrom", "networkTiers",
                   "admitEmptyVolcanoGroups", "podGroupBackoffSeconds", "podGroupRejectPercentage",
                   "deniedPGExpirationTimeSeconds"});
  GangSettings settings;
  if (const std::int64_t seconds = args["permitWaitingTimeSeconds"].integer(0, 0, 1'000'000'000); seconds > 0)
    settings.timeout = std::chrono::seconds(seconds);
  settings.hold_room_after = args["holdRoomAfter"].duration(settings.hold_room_after);
  settings.hold_room_for = args["holdRoomFor"].duration(settings.hold_room_for);
  settings.large_pod = read_amounts(args["holdRoomForPodsFrom"]);
  settings.network_tiers = args["networkTiers"].texts();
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
bool breaks(const PodGroup::Spec& spec, const GangIndex::Survivors& survivors, absl::flat_hash_set<const Pod*> lost) {
  if (spec.disruption != PodGroup::Disruption::kRestIfBelowMinimum)
    return spec.disruption == PodGroup::Disruption::kRest;
  lost.insert(survivors.in_doubt.begin(), survivors.in_doubt.end());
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
class GangsPlugin final : public GroupPlugin,
                          public PreFilterPlugin,
                          public FilterPlugin,
                          public VictimPlugin,
                          public ExplainPlugin {
 public:
  explicit GangsPlugin(const PluginContext& context)
      : handle_(context.handle),
        room_(context.handle.cluster().index<Room>()),
        index_(context.handle.cluster().index<GangIndex>()) {
    // No index may be made in the midst of a change.
    handle_.cluster().index<devices::GroupDevices>();
    index_.set_settings(context.profile.name(), read_settings(context.args, context.profile.name()));
  }

  [[nodiscard]] Reads reads() const override { return Reads::kNodeAndPods; }
  // The controller wakes a gang whose group or members change, and the pods for which kept room has come free.
  [[nodiscard]] EventMask wake_events(const Pod& pod) const override {
    const bool may_need_devices = pod.shape->has_resource_claims || !pod.shape->extended_requests.empty();
    return kPodRemoved | kPodRequestsChanged | (kAnyNodeEvent & ~kNodeAnnotationsChanged) |
           (may_need_devices ? EventMask{kObjectChanged} : 0);
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (event.is(kObjectChanged) && as_pod_group(event.after != nullptr ? event.after : event.before)) return false;
    const Gang* gang = gang_to_place(pod);
    if (gang == nullptr || !index_.lacks_room(*gang)) return gang == nullptr;
    // Room that is kept or being freed for the gang may have been on a node that has just closed.
    if (event.is(kObjectChanged) || gang->keeping || gang->wait.has_preempted) return true;
    return event.node != nullptr && is_open_to(*handle_.profile_for(pod), *pod.shape, *event.node->node);
  }

  [[nodiscard]] bool takes(const Pod& pod) const override { return gang_to_place(pod) != nullptr; }

  [[nodiscard]] bool goes_first(const Pod& pod) const override {
    const Gang* gang = index_.find(pod);
    return gang != nullptr && gang->is_half_bound();
  }

  [[nodiscard]] PodPtr yields_to(const Pod& pod) override {
    const Gang* gang = index_.line.gangs().empty() ? nullptr : index_.find(pod);
    if (gang == nullptr || !gang->place || gang->is_half_bound()) return nullptr;
    while (const Gang* ahead = index_.line.take_turn(*gang->place, handle_.now())) {
      PodPtr first;
      for (const auto& [uid, member] : ahead->pending) {
        const bool waits = member->scheduling_gates.empty() && handle_.cluster().find_placed(uid) == nullptr;
        if (waits && (!first || member->name < first->name)) first = member;
      }
      if (first) return first;
    }
    return nullptr;
  }

  GroupResult schedule_group(const PodPtr& pod, Draft& draft) override {
    Gang& gang = *index_.find(*pod);
    GroupResult result = Attempt(handle_, index_, gang, draft).run(pod);
    if (!gang.group && !index_.is_served(gang.api))
      result.refusal = Status(result.refusal.code(), {result.refusal.message()}, pod->created + kApiMayAppearWithin);
    return result;
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    std::optional<RoomToLeave> kept = kept_from(pod);
    PreFilterResult result = kept || index_.confinement ? Status::success() : Status::skip();
    result.node_names = index_.confinement;
    devices::DeviceChoice choice;
    if (kept) {
      const auto shared = state.put(std::make_shared<const RoomToLeave>(std::move(*kept)));
      choice.kept_on = [shared](const NodeInfo& node) { return shared->devices_on(node); };
      state.is_pod_specific = true;
    }
    if (const Gang* gang = index_.sparing_gang.empty() ? nullptr : gang_to_place(pod);
        gang != nullptr && gang->key == index_.sparing_gang)
      choice.spared = index_.spared_needs;
    if (choice.kept_on || !choice.spared.empty()) state.put(std::move(choice));
    return result;
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto* kept = state.find<std::shared_ptr<const RoomToLeave>>();
    return kept != nullptr ? (*kept)->filter(room_, node) : Status::success();
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    planner.depends_on({&index_.keeping_revision()});
    const auto is_held = [](const Gang* keeper) { return keeper->keeping->is_held; };
    if (index_.keepers().empty() || (index_.find(pod) == nullptr && std::ranges::none_of(index_.keepers(), is_held)))
      return;
    planner.plan_each_pod();
    if (const std::optional<RoomToLeave> kept = kept_from(pod)) kept->plan(handle_.cluster(), room_, planner);
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kMayHelp;
  }

  void add_dependants(const Pod& /*preemptor*/, std::vector<const Pod*>& victims) const override {
    std::map<std::string_view, std::pair<const Gang*, absl::flat_hash_set<const Pod*>>> losses;  // By the gang's key.
    for (const Pod* victim : victims) {
      const Gang* gang = gang_of(*victim);
      if (gang == nullptr || victim->terminating || handle_.is_sure_to_leave(victim->uid)) continue;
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
    if (gang == nullptr || gang->is_lone_pod) return;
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
    // Most possible victims are in no gang, and their shared shape tells that sooner than a look-up by UID.
    const Gang* gang = group_named_by(pod) ? index_.find(pod) : nullptr;
    return gang != nullptr && gang->group && !gang->is_lone_pod ? gang : nullptr;
  }

  // Null for a pod that is scheduled like any other: one that nothing ties to its gang any more, or whose gang API is
  // not installed.
  [[nodiscard]] const Gang* gang_to_place(const Pod& pod) const {
    const Gang* gang = index_.find(pod);
    if (gang == nullptr || !gang->is_placed_together()) return nullptr;
    const bool has_no_api =
        !gang->group && !index_.is_served(gang->api) && handle_.now() >= pod.created + kApiMayAppearWithin;
    return has_no_api ? nullptr : gang;
  }

  [[nodiscard]] std::optional<RoomToLeave> kept_from(const Pod& pod) const {
    return index_.keepers().empty() ? std::nullopt : room_to_leave(handle_, index_, pod, gang_to_place(pod));
  }

  Handle& handle_;
  const Room& room_;
  GangIndex& index_;
};

// Adds the gangs to a simulation's result, with the fields that were not honoured.
class GangReport final : public StandIn {
 public:
  explicit GangReport(SimulatedCluster& cluster) : cluster_(cluster) {}

  void on_change(const Change& change) override {
    if (Ptr<PodGroup> group = change.deleted ? nullptr : as_pod_group(&change.object))
      changed_.push_back(std::move(group));
  }

  void reconcile() override {
    for (const Ptr<PodGroup>& stored : std::exchange(changed_, {})) {
      const Ptr<PodGroup> group = cluster_.handle().cluster().index<GangIndex>().resolve(stored);
      for (const std::string& note : group->spec.unhonoured)
        cluster_.report_unmodelled("PodGroup/" + group->key(), note);
    }
  }

  [[nodiscard]] std::vector<ResultSection> result_sections() override {
    std::vector<const Gang*> gangs = cluster_.handle().cluster().index<GangIndex>().all();
    std::erase_if(gangs, [](const Gang* gang) { return gang->is_lone_pod; });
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
  std::vector<Ptr<PodGroup>> changed_;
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
  gangs::add_pod_end_fields(registry);
  registry.add_controller<gangs::GangController>(gangs::kPluginName);
  registry.add_rights(gangs::kPluginName, {"", "pods", {"get"}});
  registry.add_rights(gangs::kPluginName, {"", "pods/eviction", {"create"}});
  registry.add_rights(gangs::kPluginName, {"scheduling.volcano.sh", "podgroups", {"patch"}});
  registry.add_stand_in(gangs::kPluginName,
                        [](SimulatedCluster& cluster) { return std::make_unique<gangs::GangReport>(cluster); });
}

}  // namespace berth
