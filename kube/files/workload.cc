#include "kube/files/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "framework/json/selectors.h"
#include "framework/json/storage_decoder.h"
#include "framework/model/matching.h"
#include "kube/manifest/pod_decoder.h"

namespace berth {
namespace {

struct WorkloadKind {
  std::string_view api_version;
  std::string_view name;
};

// In the order of Workload::Type.
constexpr std::array<WorkloadKind, 6> kWorkloadKinds = {{{"apps/v1", "Deployment"},
                                                         {"apps/v1", "ReplicaSet"},
                                                         {"apps/v1", "StatefulSet"},
                                                         {"apps/v1", "DaemonSet"},
                                                         {"batch/v1", "Job"},
                                                         {"v1", "ReplicationController"}}};

ClaimDraft decode_claim_template(const Field& item, std::string name) {
  ClaimDraft draft{std::make_shared<PersistentVolumeClaim>(), !item["spec"]["storageClassName"].present()};
  draft.claim->name = std::move(name);
  decode_body(item, *draft.claim);
  return draft;
}

std::int64_t pods_wanted_by_job(const Field& object) {
  const Field spec = object["spec"];
  bool is_over = spec["suspend"].boolean();
  object["status"]["conditions"].for_each([&](const Field& each) {
    is_over |=
        (each["type"].view() == "Complete" || each["type"].view() == "Failed") && each["status"].view() == "True";
  });
  const std::int32_t parallelism = spec["parallelism"].int32(1, 0);
  const std::int32_t succeeded = object["status"]["succeeded"].int32(0, 0);
  if (is_over) return 0;
  if (!spec["completions"].present()) return succeeded > 0 ? 0 : parallelism;
  return std::min(parallelism, spec["completions"].int32(0, 0) - succeeded);
}

void tolerate(PodShape& shape, const std::string& condition, TaintEffect effect) {
  const Taint taint{"node.kubernetes.io/" + condition, "", effect};
  if (!tolerates(shape.tolerations, taint)) shape.tolerations.push_back({taint.key, "", true, effect});
}

}  // namespace

std::optional<Workload::Type> workload_type(std::string_view api_version, std::string_view kind) {
  for (std::size_t i = 0; i < kWorkloadKinds.size(); ++i) {
    if (kWorkloadKinds[i].name == kind && kWorkloadKinds[i].api_version == api_version)
      return static_cast<Workload::Type>(i);
  }
  return std::nullopt;
}

std::vector<ClaimDraft> admit_pod(const Field& spec, PodShape& shape, PodDraft& draft) {
  if (!spec["priority"].present()) draft.priority_class = spec["priorityClassName"].text();
  std::vector<ClaimDraft> claims;
  if (!draft.pod->uid.empty()) return claims;
  for (const char* condition : {"not-ready", "unreachable"}) tolerate(shape, condition, TaintEffect::kNoExecute);
  spec["volumes"].for_each([&](const Field& volume) {
    if (volume["ephemeral"].present())
      claims.push_back(decode_claim_template(volume["ephemeral"]["volumeClaimTemplate"], volume["name"].text()));
  });
  return claims;
}

Workload decode_workload(Workload::Type type, const Field& object) {
  using enum Workload::Type;
  const Field spec = object["spec"];
  const Field pod = spec["template"];
  spec.expect_only(
      "replicas selector template strategy updateStrategy minReadySeconds revisionHistoryLimit paused "
      "progressDeadlineSeconds serviceName podManagementPolicy "
      "volumeClaimTemplates persistentVolumeClaimRetentionPolicy ordinals parallelism completions completionMode "
      "activeDeadlineSeconds podFailurePolicy successPolicy "
      "backoffLimit backoffLimitPerIndex maxFailedIndexes manualSelector ttlSecondsAfterFinished suspend "
      "podReplacementPolicy managedBy");
  Workload workload{type, decode_meta(object["metadata"], true), decode_controller(object["metadata"])};
  const WorkloadKind& kind = kWorkloadKinds[static_cast<std::size_t>(type)];
  if (workload.meta.name.empty()) workload.meta.name = object["metadata"]["generateName"].text() + "new";
  PodShape& shape = workload.shape;
  shape.ns = workload.meta.ns;
  shape.labels = pod["metadata"]["labels"].labels();
  shape.controller = {std::string(kind.api_version), std::string(kind.name), workload.meta.name, workload.meta.uid};
  if (type == kJob) {
    for (const char* key : {"job-name", "batch.kubernetes.io/job-name"}) shape.labels.set(key, workload.meta.name);
    workload.selector = LabelSelector::equal_to({{"job-name", workload.meta.name}});
  } else {
    workload.selector =
        type == kReplicationController
            ? LabelSelector::equal_to(spec["selector"].present() ? spec["selector"].labels() : shape.labels)
            : decode_label_selector(spec["selector"]);
    if (!workload.selector.matches(shape.labels))
      spec["selector"].reject("must be given, and match the template's labels");
  }
  workload.template_hash = fmt::format("{:010x}", std::hash<std::string>()(workload.meta.key()) >> 24U);
  if (type == kDeployment) shape.labels.set("pod-template-hash", workload.template_hash);
  workload.wanted = workload.meta.terminating ? 0
                    : type == kJob            ? pods_wanted_by_job(object)
                                              : spec["replicas"].int32(1, 0);
  workload.first_ordinal = spec["ordinals"]["start"].int32(0, 0);
  workload.draft.pod = std::make_shared<Pod>();
  workload.draft.pod->annotations = pod["metadata"]["annotations"].labels();
  decode_pod_spec(pod["spec"], pod["status"], shape, *workload.draft.pod);
  workload.ephemeral_claims = admit_pod(pod["spec"], shape, workload.draft);
  spec["volumeClaimTemplates"].for_each([&](const Field& item) {
    workload.claim_templates.push_back(decode_claim_template(item, item["metadata"]["name"].required_text()));
  });
  if (type != kDaemonSet) return workload;
  for (const char* condition : {"disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"})
    tolerate(shape, condition, TaintEffect::kNoSchedule);
  if (pod["spec"]["hostNetwork"].boolean()) tolerate(shape, "network-unavailable", TaintEffect::kNoSchedule);
  return workload;
}

}  // namespace berth
