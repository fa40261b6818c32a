// The Fragmentation plugin, which places a pod where it wastes the least of the GPUs that the cluster's pods could use.
#include <algorithm>
#include <chrono>
#include <memory>

#include "framework/model/cache_key.h"
#include "framework/plugin/planner.h"
#include "plugins/devices/pod_devices.h"
#include "plugins/entries.h"
#include "plugins/packing/move_planner.h"
#include "plugins/packing/usable_room.h"

namespace berth::packing {
namespace {

// Learning the mix voids every node's scores, so gradual change waits this long.
constexpr Duration kKeepMixFor = std::chrono::seconds(30);

class Fragmentation final : public PreFilterPlugin, public ScorePlugin {
 public:
  explicit Fragmentation(const PluginContext& context)
      : cluster_(context.handle.cluster()),
        mix_(cluster_.index<PodMix>()),
        inventory_(cluster_.index<devices::Inventory>()),
        classes_(cluster_.index<devices::ClassIndex>()),
        resources_(context.args["resources"].texts()),
        room_(std::make_shared<UsableRoom>(cluster_, mix_, resources_)) {
    context.args.allow_only({"resources"});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    if (is_outdated(state.now)) learn(state.now);
    UsableRoom::Ask ask = room_->ask_for(pod);
    if (ask.is_new && mix_.changes() != learned_.changes) {
      learn(state.now);
      ask = room_->ask_for(pod);
    }
    const Asked& asked = state.put(Asked{room_, std::make_shared<const UsableRoom::Ask>(std::move(ask))});
    if (const auto* claims = state.find<std::shared_ptr<const devices::PodDevices>>(); claims != nullptr && *claims) {
      (*claims)->preferred = [asked, &cluster = cluster_, uid = pod.uid](const NodeInfo& node) {
        const Cluster::Placement* placed = cluster.find_placed(uid);
        return asked.room->devices_for(*asked.ask, node, placed != nullptr && placed->node == node.id);
      };
    }
    return Status::skip();
  }

  std::int64_t score(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto* asked = state.find<Asked>();
    return asked != nullptr ? asked->room->score(*asked->ask, node) : 0;
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    planner.depends_on({&revision_});
    if (pod.shape->has_resource_claims) planner.plan_each_pod();
    const UsableRoom::Ask ask = room_->ask_for(pod);
    planner.score_by(CacheKey::of(revision_, ask.key), [&] {
      // The journal names a node once for each change, and packing changes the same few again and again.
      auto value = [room = room_, ask, last = std::pair(kNoNode, std::uint64_t{0}),
                    score = 0](const NodeInfo& node) mutable {
        if (std::exchange(last, {node.id, node.version}) != std::pair(node.id, node.version))
          score = room->score(ask, node);
        return score;
      };
      return Column{std::move(value), &cluster_.change_journal()};
    });
  }

 private:
  struct Asked {
    std::shared_ptr<UsableRoom> room;
    std::shared_ptr<const UsableRoom::Ask> ask;
  };
  // How things stood when the mix was learned.
  struct Learned {
    Time at{};
    std::size_t pods = 0;
    std::size_t changes = 0;
    std::int64_t largest_count = 0;
    std::size_t nodes = 0;
    std::uint64_t node_changes = 0;
    std::uint64_t resets = 0;
  };

  [[nodiscard]] Learned as_of(Time now) const {
    return {now,
            mix_.pods(),
            mix_.changes(),
            mix_.largest_count(),
            cluster_.node_count(),
            cluster_.node_journal().end() + inventory_.map_changes(),
            inventory_.resets() + classes_.revision()};
  }

  [[nodiscard]] bool is_outdated(Time now) const {
    const Learned present = as_of(now);
    if (present.pods > 2 * learned_.pods || present.nodes > 2 * learned_.nodes ||
        present.largest_count > learned_.largest_count || present.resets != learned_.resets)
      return true;
    return now >= learned_.at + kKeepMixFor && (8 * (present.changes - learned_.changes) > learned_.pods ||
                                                8 * (present.node_changes - learned_.node_changes) > learned_.nodes);
  }

  void learn(Time now) {
    room_ = std::make_shared<UsableRoom>(cluster_, mix_, resources_);
    learned_ = as_of(now);
    ++revision_;
  }

  Cluster& cluster_;
  const PodMix& mix_;
  const devices::Inventory& inventory_;
  const devices::ClassIndex& classes_;
  std::vector<std::string> resources_;
  std::shared_ptr<UsableRoom> room_;
  Learned learned_;
  std::uint64_t revision_ = 0;
};

class MixController final : public Controller {
 public:
  explicit MixController(Handle& handle) : mix_(handle.cluster().index<PodMix>()) {}

  void on_change(const Change& change) override {
    if (const Pod* pod = object_as<Pod>(&change.object)) mix_.pod_changed(*pod, change.deleted);
  }
  void reconcile() override {}

 private:
  PodMix& mix_;
};

// It is natural to enable a score at `score` alone.
void enable_at_pre_filter(ProfileConfig& config) {
  const auto lists_it = [](const PluginSet& set) {
    return std::ranges::count(set.enabled, kFragmentationPlugin, &PluginRef::name) != 0;
  };
  PluginSet& point = config.points[static_cast<std::size_t>(Point::kPreFilter)];
  if (lists_it(config.points[static_cast<std::size_t>(Point::kScore)]) && !lists_it(config.multi_point) &&
      !lists_it(point))
    point.enabled.push_back({kFragmentationPlugin});
}

}  // namespace
}  // namespace berth::packing

namespace berth {

void add_fragmentation(Registry& registry) {
  using namespace packing;
  registry.add<Fragmentation>(kFragmentationPlugin);
  registry.add_controller<MixController>(kFragmentationPlugin);
  registry.add_rewrite(enable_at_pre_filter);
}

}  // namespace berth
