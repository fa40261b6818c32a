#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tests/unit/simulation/world.h"

namespace berth {

enum class Omission : std::uint8_t;

// One feature's part in the failover simulation: its users, the controllers that serve them, and the checks of what
// they were promised. All tenants share the nodes. A tenant reports a broken promise with World::fail.
class Tenant {
 public:
  virtual ~Tenant() = default;

  // The users act. They do so only while every kind of fault is on.
  virtual void change() {}
  // The controllers act, every second or more often.
  virtual void control() {}
  // What the scheduler has yet to do for these users. Empty if nothing. Without faults, it must end up empty.
  [[nodiscard]] virtual std::string unsettled() const { return ""; }
  // The users have deleted their pods and want no more.
  virtual void leave() {}
};

// Device claims, for the other tenants' pods.
class Claims : public Tenant {
 public:
  // A pod that names a claim for one device: a new claim, or one that other pods may use too.
  virtual PodPtr pod_with_claim(const std::string& name, PodShape shape, bool may_share) = 0;
  // How many of these pods could have their devices on the node at once.
  [[nodiscard]] virtual int served_on(const Node& node, const std::vector<PodPtr>& pods) const = 0;
  // Pods that together need every device.
  virtual std::vector<PodPtr> pods_for_all_devices() = 0;
};

// Pods with this label are covered by a PodDisruptionBudget, if there is one.
inline constexpr const char* kGuardedLabel = "guarded";

// The jobs' pods name it, if there are queues.
inline constexpr const char* kQueueOfJobs = "jobs";

// For a pod that goes to the nodes which the tenants share.
PodShape work_shape(std::int64_t cpu_millis, const std::string& app, std::int32_t priority);

// `claims` may be null.
std::unique_ptr<Tenant> make_lone_pods(World& world, Claims* claims, bool uses_second_profile);
std::unique_ptr<Tenant> make_jobs(World& world, Claims* claims, bool declares_gangs);
std::unique_ptr<Tenant> make_replica_set(World& world);
std::unique_ptr<Tenant> make_services(World& world);
std::unique_ptr<Tenant> make_budget(World& world);
std::unique_ptr<Claims> make_claims(World& world);
std::unique_ptr<Tenant> make_teams(World& world, Omission omission);

}  // namespace berth
