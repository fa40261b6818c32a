#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "framework/plugin/handle.h"
#include "framework/plugin/plugin.h"
#include "plugins/devices/claim_writes.h"
#include "plugins/devices/inventory.h"
#include "plugins/devices/rivals.h"

namespace berth::devices {

// Owns the allocations that are reserved and not yet stored, and makes every write to a claim, one at a time for each.
// All profiles share it, on the scheduler's thread.
//
// An allocation is stored in three steps:
//  1. The claim gets its finalizer, and an annotation that lists the devices: the intent.
//  2. Once the watch shows the intent, the ledger commits, which a deposed leader cannot do.
//  3. The status is written, with the version that showed the intent as its precondition.
// So every later leader sees the intent of any status write that can still land. It counts those devices as taken until
// it has fenced the claim by removing the intent. Writes that take something from a claim also wait for a commit, and a
// pod is bound only after each of its claims has changed, so a late one of those fails too.
//
// Another scheduler's writes cannot be fenced. So the status write and the Binding each wait while a rival is at work,
// and go on only if the stored allocations give none of the devices twice. Otherwise the pod gives its allocation up.
class ClaimWriter final : public ClusterIndex {
 public:
  explicit ClaimWriter(Cluster& cluster) : cluster_(cluster), inventory_(cluster.index<Inventory>()) {}

  // Once for each profile, before any other call.
  void connect(Handle& handle, std::string scheduler_name);

  // The allocation that reserved pods have for the claim, or null. More pods may share it until is_writing().
  [[nodiscard]] Ptr<Allocation> reserved_allocation(const ResourceClaim& claim) const;
  [[nodiscard]] bool is_writing(const ResourceClaim& claim) const;

  // Takes the devices. A call of reserve() must follow.
  void allocate(const Ptr<ResourceClaim>& claim, Ptr<NewAllocation> allocation);
  // The pod relies on the claim having this allocation, stored or reserved.
  void reserve(const Pod& pod, const Ptr<ResourceClaim>& claim, Ptr<Allocation> allocation);
  // Calls `done` once the view shows the claim allocated, reserved for the pod and with its binding conditions met, or
  // with an error.
  void store(const PodPtr& pod, const ResourceClaim& claim, Duration binding_timeout, Done done);
  // Undoes reserve(), and then takes the pod out of reservedFor if it is still pending. A stored allocation stays.
  void unreserve(const Pod& pod, const Ptr<ResourceClaim>& claim, bool may_be_stored);
  // Clears the status of this version of the claim, and then deletes the claim if asked to. Best effort.
  void deallocate(const Ptr<ResourceClaim>& claim, bool deletes);

  Rivals& rivals() { return rivals_; }

  // On the leader, after each round of changes.
  void reconcile();
  // A simulation has no crashes and no late writes. There, store_at_once() takes the place of reconcile(), and hands
  // each claim's final version to `put`, which must bring it into the Cluster.
  void simulate() { is_simulated_ = true; }
  [[nodiscard]] bool is_simulated() const { return is_simulated_; }
  void store_at_once(const std::function<void(Ptr<ResourceClaim>)>& put);

  void object_changed(const Object* before, const Object* after) override;

 private:
  struct User {
    std::string pod_uid;
    std::string claim_uid;
    Ptr<Allocation> allocation;
    // From store() on:
    PodPtr pod;
    Done done;
    std::optional<std::string> first_version;  // Of the claim. The pod is bound only after it has changed.
    Duration binding_timeout{};
    Time waits_since{};
    Time stored_at = kNever;  // From here on, the claim needs no more writes for the pod.
  };
  // All that is to be done about one claim.
  struct Job {
    Ptr<ResourceClaim> subject;     // Names the claim. The version that `allocation` was made for, if there is one.
    Ptr<NewAllocation> allocation;  // Keeps its devices.
    std::vector<User> users;
    std::vector<std::string> leavers;  // UIDs to take out of reservedFor.
    Ptr<ResourceClaim> to_deallocate;
    std::optional<std::string> uid_to_delete;
    Time fence_after{};

    bool is_busy = false;                          // A write or a commit is under way, or the job waits for its turn.
    std::optional<std::string> committed_version;  // The claim had this version before the last commit.
    std::optional<std::string> written_version;    // The last write has put an end to this version, or found it gone.
    Time resume_at{};                              // When to go on even if the view still shows that version.
    int writes_without_progress = 0;
    Encoding encoding = Encoding::kJson;
  };
  // Bounds the first writes of one namespace, so that the later writes of earlier pods do not queue behind them all.
  struct Turns {
    std::size_t taken = 0;
    std::deque<std::string> waiting;
  };

  Job& job_for(const Ptr<ResourceClaim>& claim);
  void advance(const std::string& key);
  Ptr<ResourceClaim> final_version(Job& job, const ResourceClaim* claim) const;
  void settle(Job& job, const ResourceClaim* claim);
  std::optional<Status> outcome_for(Job& job, User& user, const ResourceClaim* claim);
  std::optional<Status> outcome_once_stored(Job& job, User& user, const ResourceClaim& claim);
  void drop_allocation(Job& job);
  static void fail_users(Job& job, const std::string& cause);
  bool store_allocation(Job& job, const ResourceClaim* claim);
  bool store_consumers(Job& job, const ResourceClaim& claim);
  bool clean_up(Job& job, const ResourceClaim& claim);
  bool is_committed(Job& job, const ResourceClaim& claim);
  void send(Job& job, ApiWrite write, bool takes_turn = false);
  void answered(Job& job, const std::string& version, bool may_use_protobuf, const absl::Status& outcome);
  void end_turn(const std::string& ns);

  Cluster& cluster_;
  Inventory& inventory_;
  Handle* handle_ = nullptr;
  std::set<std::string, std::less<>> scheduler_names_;
  absl::node_hash_map<std::string, Job> jobs_;  // By the claim's key. A busy job is never erased.
  absl::flat_hash_map<std::string, Turns> turns_;
  std::vector<std::string> due_;  // Keys of jobs to advance.
  Time next_sweep_{};
  Rivals rivals_;
  bool is_simulated_ = false;
};

}  // namespace berth::devices
