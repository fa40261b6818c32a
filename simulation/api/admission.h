#pragma once

#include <map>
#include <string>
#include <utility>

#include "framework/model/shape_table.h"
#include "simulation/api/history.h"
#include "simulation/api/store_index.h"

namespace berth::simulation {

// The API server's admission steps that change where a pod can go: Priority, RuntimeClass, LimitRanger,
// ExtendedResourceToleration and DefaultStorageClass. Quotas are in quotas.h.
class Admission final : public StoreListener {
 public:
  struct Admitted {
    ShapePtr shape;
    Ptr<PodFacts> facts;
    std::string refusal;  // If not empty, why the pod is not created.
  };

  // The arguments must outlive it.
  Admission(ShapeTable& shapes, History& history) : shapes_(shapes), history_(history) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  // ExtendedResourceToleration is on in some clusters only. This looks for its traces, once the bound pods are stored.
  void detect_plugins(const Store& store, const StoreIndex& index);
  // Throws InputError if the pod's PriorityClass is not in the input.
  Admitted admit(const ShapePtr& shape, const Ptr<PodFacts>& facts);
  // Empty if there is none.
  [[nodiscard]] std::string default_storage_class() const;

 private:
  struct Priority {
    std::int32_t value = 0;
    bool never_preempts = false;
  };

  void give_priority(const PodFacts& facts, PodShape& shape) const;
  // Each returns a refusal, or nothing.
  std::string apply_runtime_class(PodFacts& facts, PodShape& shape) const;
  std::string apply_limit_ranges(PodFacts& facts, const std::string& ns) const;

  ShapeTable& shapes_;
  History& history_;
  bool tolerates_extended_resources_ = false;
  std::map<std::string, Ptr<PriorityClass>> priority_classes_;
  // What the stored pods of a class say of it, for a dump without PriorityClasses.
  std::map<std::string, Priority> priorities_seen_ = {{"system-cluster-critical", {kClusterCriticalPriority}},
                                                      {"system-node-critical", {kNodeCriticalPriority}}};
  const PriorityClass* default_priority_ = nullptr;
  std::map<std::string, Ptr<RuntimeClass>> runtime_classes_;
  std::map<std::string, std::map<std::string, Ptr<LimitRange>>> limit_ranges_;  // By namespace and name.
  std::map<ObjectId, std::pair<Time, std::string>> default_storage_classes_;
  std::map<std::pair<ShapePtr, Ptr<PodFacts>>, Admitted> admitted_;
};

}  // namespace berth::simulation
