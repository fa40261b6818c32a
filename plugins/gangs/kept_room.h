#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "framework/cluster/room.h"
#include "framework/plugin/planner.h"
#include "plugins/devices/group_devices.h"

namespace berth::gangs {

// On one waiting member of the gang for which room is held against all pods.
inline constexpr std::string_view kHeldRoomAnnotation = "berth.scheduling/held-room";

// The room that a waiting gang is to get as it becomes free. Immutable once shared.
struct KeptRoom {
  // For the annotation, which lists only the first nodes of a very large gang. Damaged text gives nothing.
  [[nodiscard]] std::string encode() const;
  [[nodiscard]] static std::optional<KeptRoom> decode(const std::string& text);

  // The part that is free now, and so stands idle.
  [[nodiscard]] Resources idle(const Cluster& cluster, const Room& room) const;
  // Whether some node has a free part of every resource that is kept on it.
  [[nodiscard]] bool is_usable_by_others(const Cluster& cluster, const Room& room) const;

  std::map<std::string, Resources, std::less<>> by_node;
  // By node, the very devices and shares that the members are to get. Amounts do not show where devices overlap.
  std::map<std::string, devices::Uses, std::less<>> devices;
  Time lent_until{};  // The gang is not expected before this, so a pod that ends by then may use the room.
  std::uint64_t serial = 0;
  Status refusal;  // For the pods that it keeps out.
};

// A gang's kept room, and how the wait for it goes.
struct Keeping {
  std::shared_ptr<const KeptRoom> room;
  // At first the room is kept only from the gangs behind this one in line. Once it is held, it is kept from all pods of
  // the same or lower priority.
  bool is_held = false;
  // The gang can wait only for slow pods. The room is kept from nobody until one of those ends.
  bool is_stalled = false;
  std::set<std::string> awaited;  // The UIDs of the pods that have to end.
  Time due = kNever;              // The last of their deadlines, if all have one.
  Time planned_at{};
  Time progress_at = kNever;  // kNever until the leader has looked at it.
  std::size_t fewest_awaited = -1;
};

// The kept room that one pod must leave alone.
class RoomToLeave {
 public:
  RoomToLeave(Cluster& cluster, const Pod& pod, std::vector<std::shared_ptr<const KeptRoom>> kept);

  [[nodiscard]] devices::Uses devices_on(const NodeInfo& node) const;
  [[nodiscard]] Status filter(const Room& room, const NodeInfo& node) const;
  void plan(const Cluster& cluster, const Room& room, Planner& planner) const;

 private:
  // 0 if the pod fits beside the kept room. Otherwise 1 more than the place of the first that is on the node.
  [[nodiscard]] std::int32_t first_in_the_way(const Room& room, const NodeInfo& node) const;

  Resources needs_;  // The most that the pod may take, under every name of it, since room may be kept under another.
  std::vector<std::shared_ptr<const KeptRoom>> kept_;
  devices::GroupDevices& devices_;
  std::shared_ptr<devices::Feasibility> claims_;  // Null unless the pod needs devices, and some are kept.
};

}  // namespace berth::gangs
