#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/json/field.h"
#include "framework/model/pod.h"
#include "framework/model/storage.h"

namespace berth {

// A pod before admission has given it a priority.
struct PodDraft {
  std::shared_ptr<Pod> pod;
  std::optional<std::string> priority_class;  // Absent if the pod states its priority.
};

// A claim before admission has given it a class.
struct ClaimDraft {
  std::shared_ptr<PersistentVolumeClaim> claim;
  bool takes_default_class = false;
};

// A controller and its pod template.
struct Workload {
  enum class Type : std::uint8_t { kDeployment, kReplicaSet, kStatefulSet, kDaemonSet, kJob, kReplicationController };

  Type type = Type::kDeployment;
  Meta meta;
  ControllerRef owner;
  LabelSelector selector;
  std::int64_t wanted = 0;  // Not for a DaemonSet.
  std::int64_t first_ordinal = 0;
  std::string template_hash;
  PodShape shape;
  PodDraft draft;
  std::vector<ClaimDraft> claim_templates;
  std::vector<ClaimDraft> ephemeral_claims;
  std::string place;  // For messages.
};

std::optional<Workload::Type> workload_type(std::string_view api_version, std::string_view kind);
Workload decode_workload(Workload::Type type, const Field& object);

// What admission adds to a pod that has never been stored. Returns the claims that its ephemeral volumes need.
std::vector<ClaimDraft> admit_pod(const Field& spec, PodShape& shape, PodDraft& draft);

}  // namespace berth
