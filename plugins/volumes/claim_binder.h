#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>
#include <vector>

#include "framework/plugin/handle.h"
#include "framework/plugin/plugin.h"
#include "plugins/volumes/node_volumes.h"
#include "plugins/volumes/volume_supply.h"

namespace berth {

// VolumeBinding's PreBind: writes a pod's promises to the cluster, and waits until the volume controller or a
// provisioner has kept them. A write is never undone, so a later attempt finds the claim tied to its volume or node.
class ClaimBinder final : public ClusterIndex {
 public:
  explicit ClaimBinder(Cluster& cluster) : cluster_(cluster), node_volumes_(cluster.index<NodeVolumes>()) {}

  // `done` gets success once every claim is bound within the node's reach. It gets an error if a write fails, a promise
  // can no longer be kept, or `timeout` passes.
  void bind(Handle& handle, const std::string& pod_uid, std::vector<VolumePromise> promises, Duration timeout,
            Done done);
  // Ends the pod's wait, if it has one, without an answer.
  void forget(const std::string& pod_uid);

  void node_changed(const NodeInfo& info, const Node* before) override;
  void object_changed(const Object* before, const Object* after) override;

 private:
  struct Wait {
    std::vector<VolumePromise> promises;
    Done done;  // Null once it has been called.

    void finish(Status status);
  };

  static std::vector<std::string> subjects_of(const Wait& wait);
  void check_waits_on(const std::string& subject);
  void check(Wait& wait) const;
  [[nodiscard]] Status progress_of(const VolumePromise& promise) const;

  const Cluster& cluster_;
  const NodeVolumes& node_volumes_;
  absl::flat_hash_map<std::string, std::shared_ptr<Wait>> by_pod_;
  // By each claim, volume and node that a wait depends on, so that a change costs nothing for the other waits.
  absl::flat_hash_map<std::string, std::vector<std::shared_ptr<Wait>>> by_subject_;
};

}  // namespace berth
