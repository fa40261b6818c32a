#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <string>

#include "framework/io/writes.h"
#include "simulation/api/admission.h"
#include "simulation/api/budgets.h"
#include "simulation/api/outage_watch.h"
#include "simulation/api/quotas.h"
#include "simulation/api/unmodelled_limits.h"
#include "simulation/input/loader.h"

namespace berth::simulation {

// A simulated cluster's objects, behind the checks of an API server. Every write lands at once. Not thread-safe.
class ApiServer {
 public:
  ApiServer(Store store, std::unique_ptr<RecordDecoder> decoder, Time now);
  ApiServer(const ApiServer&) = delete;
  ApiServer& operator=(const ApiServer&) = delete;

  // Tells the store's listeners of the input, and admits what has never been stored. Add the listeners first. Throws
  // InputError, here and wherever a pod is admitted, if a PriorityClass is missing.
  void start(const std::function<std::string(ObjectId)>& place_of);
  // Stores an object as a user's `kubectl apply` would.
  void apply(const Edit& edit);

  // Stores a pod whose shape and facts Admission has given, with the claims of its ephemeral volumes. It gets a UID.
  // Returns why it is refused, or nothing.
  std::string create_pod(Pod pod, Ptr<PodFacts> facts, ObjectId owner);
  // Gives a new node its own copy of a pod that is tied to another, and that no controller of the input would create.
  void copy_pod_to(ObjectId original, const std::string& node_name);
  // Does nothing if the claim exists. `owner` may be null. Returns why a quota refuses it, or nothing.
  std::string create_claim(const ClaimTemplate& pattern, const std::string& ns, const std::string& name,
                           const Pod* owner);
  // Stores a changed copy of a pod or node.
  void edit_pod(ObjectId id, const std::function<void(Pod&)>& edit);
  void edit_node(ObjectId id, const std::function<void(Node&)>& edit);
  // Deletes a pod at once. If `lingers`, it stays as a terminating pod instead, as on a node that does not answer.
  // If the input has no controller to replace it, the pod is reported as lost, or is assumed to be replaced.
  void remove_pod(ObjectId id, RemovalCause cause, bool lingers = false, const PodPtr& preemptor = nullptr);
  // Within its budget. An eviction that makes room for a `claimant` counts as a preemption.
  absl::Status evict(const Pod& pod, const PodPtr& claimant = nullptr);
  // Deletes a pod without a trace in the history.
  void delete_pod(ObjectId id);
  // create_pod() refuses a controller that has created far more pods than it ever had at once, since something must be
  // removing them as fast. This starts the count anew.
  void reset_creation_counts() { created_.clear(); }

  // A write of the scheduler or a plugin, with the outcome that a real server would give. Evictions within a
  // budget go through evict().
  absl::Status write(const Write& write);
  absl::Status write(const ApiWrite& write);
  // Stores a decoded object in place of the one with its name.
  void put(Object object);

  // kNoObject if the pod is gone, or its name now belongs to another.
  [[nodiscard]] ObjectId find_pod(const Pod& pod) const;
  // The place of an object of the scheduler's, or kNoObject.
  [[nodiscard]] ObjectId find(const Object& object) const;

  Store store;
  std::unique_ptr<RecordDecoder> decoder;
  History history;
  StoreIndex index{store};
  OutageWatch outage_watch{store, index, history};
  Admission admission{decoder->shapes(), history};
  Quotas quotas{store};
  UnmodelledLimits unmodelled_limits{store, *decoder, history};
  Budgets budgets{store};
  Time now;
  std::function<void(Pod&)> admit_for_plugins;  // May be null.

 private:
  ObjectId owner_of(const Record& record);
  void admit_draft(ObjectId id, Record draft, bool is_applied, const std::function<std::string(ObjectId)>& place_of);
  void apply_pod(ObjectId id, const Edit& edit);
  std::string store_pod(ObjectId id, Pod& pod, Record record, bool is_new);
  std::string kubelet_refusal_of(const Pod& pod);
  void start_on_node(Pod& pod, Record& record) const;
  Record with_default_storage_class(Record claim);
  void count_against_retries(const Record& removed, RemovalCause cause);
  void replace_without_controller(const Record& removed, RemovalCause cause);

  void create_copy(Pod copy, const Record& original, const std::string& title);
  absl::Status bind(const BindPod& binding);
  absl::Status write_object(const KindSpec& kind, const ApiWrite& write);
  absl::Status write_pod_or_node(ObjectId id, const ApiWrite& write);
  absl::Status refuse_as_unmodelled(const std::string& object, const std::string& what);
  Record decode_json(const KindSpec& kind, const std::string& json);
  std::string next_resource_version();

  simdjson::dom::parser parser_;
  struct Created {
    std::int64_t pods = 0;
    std::int64_t most_at_once = 0;
  };
  absl::flat_hash_map<ObjectId, Created> created_;
};

// The same pod as it was before it was scheduled.
Pod unscheduled_copy(const Pod& pod);

// The node affinity of a DaemonSet's pod.
inline NodeSelector only_node(const std::string& name) { return {{{{}, {{"metadata.name", Operator::kIn, {name}}}}}}; }

}  // namespace berth::simulation
