#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/io/backend.h"
#include "framework/model/storage.h"

namespace berth {

// The cluster behind `simulate`: every write lands at once. It stands in for the volume controllers too.
class MemoryCluster final : public ClusterBackend {
 public:
  explicit MemoryCluster(std::vector<Object> objects) : objects_(std::move(objects)) {}

  // Delivers every object before it returns.
  void start(BackendListener& listener) override;
  // The changes arrive before the results.
  void submit(std::vector<WriteRequest> requests) override;
  void catch_up(std::function<void()> done) override { done(); }
  void stop() override {}

 private:
  void apply(Write& write, std::vector<Change>& changes) const;
  void apply_patch(const ApiWrite& patch, std::vector<Change>& changes) const;

  std::vector<Object> objects_;
  BackendListener* listener_ = nullptr;
  absl::flat_hash_map<std::string, NodePtr> nodes_;  // Only if some class may provision.
  absl::flat_hash_map<std::string, Ptr<PersistentVolume>> volumes_;
  absl::flat_hash_map<std::string, Ptr<PersistentVolumeClaim>> claims_;
  std::map<std::string, std::string> provisioners_;  // By class.
};

}  // namespace berth
