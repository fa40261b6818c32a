#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "plugins/gangs/pod_group.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth::gangs {

// Nodes have 4 cores, and so do members unless a test says otherwise: one member fills one node.
inline constexpr std::int64_t kWholeNode = 4000;

template <class T = CoschedulingGroup>
Ptr<T> make_group(const std::string& name, std::size_t minimum,
                  const std::function<void(PodGroup::Spec&)>& edit = nullptr) {
  auto group = std::make_shared<T>();
  group->api = std::is_same_v<T, VolcanoGroup> ? Api::kVolcano : Api::kCoscheduling;
  group->ns = "default";
  group->name = group->uid = name;
  group->spec.min_member = minimum;
  if (edit) edit(group->spec);
  return group;
}

inline void require_rack(PodGroup::Spec& spec) { spec.topology = {"rack"}; }

inline PodShape member_shape(const std::string& group, std::int64_t cpu_millis = kWholeNode,
                             std::int32_t priority = 0) {
  PodShape shape = make_shape(cpu_millis, group, priority);
  shape.labels.set("scheduling.x-k8s.io/pod-group", group);
  return shape;
}

inline PodShape volcano_shape(const std::string& group) {
  PodShape shape = make_shape(kWholeNode, group);
  shape.fields.set("metadata.annotations.scheduling.k8s.io/group-name", '"' + group + '"');
  return shape;
}

// Of a pod that ends by itself, and with `deadline_seconds` at the latest after that long.
inline PodShape ending(PodShape shape, int deadline_seconds = 0) {
  shape.fields.set("spec.restartPolicy", R"("Never")");
  if (deadline_seconds != 0) shape.fields.set("spec.activeDeadlineSeconds", std::to_string(deadline_seconds));
  return shape;
}

class GangRig {
 public:
  explicit GangRig(const Rig::Options& options = {}) : rig(options) {}

  // Named RACK-0, RACK-1 and so on.
  void add_nodes(const std::string& rack, int count, const std::string& block = "east") {
    for (int i = 0; i < count; ++i) {
      const std::string name = rack + '-' + std::to_string(i);
      rig.put(make_node(name, kWholeNode, {{"rack", rack}, {"block", block}, {std::string(kHostnameLabel), name}}));
    }
  }
  void add_pod(const std::string& name, const PodShape& shape, const std::string& node = "") {
    rig.put(edited(make_pod(name, shape, node), [&](Pod& pod) { pod.created = rig.now; }));
  }
  // Named GROUP-FIRST and upwards.
  void add_members(const PodShape& shape, int count, int first = 0) {
    for (int i = first; i < first + count; ++i) add_pod(*shape.labels.find("app") + '-' + std::to_string(i), shape);
  }
  void add_gang(const std::string& name, int size, const std::function<void(PodGroup::Spec&)>& edit = nullptr,
                std::int32_t priority = 0) {
    rig.put(make_group(name, size, edit));
    add_members(member_shape(name, kWholeNode, priority), size);
  }
  void end_pod(const std::string& name) { rig.erase(PodPtr(rig.cluster().find_placed(name)->pod)); }
  // As the watch has it, the pod goes, and only a read tells its phase.
  void finish_pod(const std::string& name, const std::string& phase) {
    end_pod(name);
    rig.run();
    for (Rig::Sent& each : std::exchange(rig.sent, {})) {
      if (const auto* read = std::get_if<ReadPhase>(&each.write)) *read->phase = phase;
      if (each.done) each.done(absl::OkStatus());
    }
    rig.run();
  }
  void pass(Duration time) {
    rig.pass(time);
    rig.settle();
  }

  // The pods of an app that are bound or reserved, by rack.
  std::map<std::string, int> racks_of(const std::string& app) {
    std::map<std::string, int> counts;
    for (const auto& [uid, placed] : rig.cluster().placed()) {
      if (*placed.pod->labels().find("app") == app) ++counts[*rig.cluster().node(placed.node).labels().find("rack")];
    }
    return counts;
  }
  int placed(const std::string& app) {
    int total = 0;
    for (const auto& [rack, count] : racks_of(app)) total += count;
    return total;
  }
  [[nodiscard]] std::string message_of(const std::string& pod) const {
    const auto last = std::find_if(rig.decisions.rbegin(), rig.decisions.rend(),
                                   [&](const Decision& each) { return each.pod->name == pod; });
    return last != rig.decisions.rend() ? last->message : "not tried";
  }
  [[nodiscard]] std::string last_status() const {
    const std::vector<ApiWrite> writes = rig.writes<ApiWrite>();
    return writes.empty() ? "" : writes.back().body;
  }

  Rig rig;
};

using Racks = std::map<std::string, int>;

}  // namespace berth::gangs
