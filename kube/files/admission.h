#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "framework/model/shape_table.h"
#include "framework/model/storage.h"
#include "kube/files/workload.h"

namespace berth {

// Gives pods their priority and claims their class, once every class has been read.
class Admission {
 public:
  explicit Admission(ShapeTable& shapes) : shapes_(shapes) {}

  void add_priority_class(const Field& object);
  void add_storage_class(const StorageClass& storage_class);

  // Throws InputError for an unknown class.
  void admit(const PodDraft& draft);
  void admit(const ClaimDraft& draft) const;

 private:
  struct PriorityClass {
    std::int32_t value = 0;
    bool never_preempts = false;
  };

  ShapeTable& shapes_;
  std::map<std::string, PriorityClass> priorities_ = {{"system-cluster-critical", {kClusterCriticalPriority}},
                                                      {"system-node-critical", {kNodeCriticalPriority}}};
  std::optional<PriorityClass> default_priority_;
  std::pair<Time, std::string> default_storage_class_;  // The newest.
  std::map<std::pair<ShapePtr, const PriorityClass*>, ShapePtr> admitted_;
};

}  // namespace berth
