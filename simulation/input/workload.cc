#include "simulation/input/workload.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "framework/json/selectors.h"
#include "kube/manifest/pod_decoder.h"

namespace berth::simulation {
namespace {

// The API version and kind of each Workload::Type, in its order.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kWorkloadKinds = {
    {{"apps/v1", "Deployment"},
     {"apps/v1", "ReplicaSet"},
     {"apps/v1", "StatefulSet"},
     {"apps/v1", "DaemonSet"},
     {"batch/v1", "Job"},
     {"v1", "ReplicationController"}}};

std::int64_t pods_wanted_by_job(const Field& object) {
  const Field spec = object["spec"];
  const Field metadata = object["metadata"];
  // Kueue starts a new Job once its quota allows. One that a cluster holds suspended is waiting for that.
  const bool is_queued = metadata["labels"][kKueueQueueLabel].present() && !metadata["uid"].present();
  bool is_over = spec["suspend"].boolean() && !is_queued;
  object["status"]["conditions"].for_each([&](const Field& each) {
    is_over |=
        (each["type"].view() == "Complete" || each["type"].view() == "Failed") && each["status"].view() == "True";
  });
  const std::int32_t parallelism = spec["parallelism"].int32(1, 0);
  const std::int32_t succeeded = object["status"]["succeeded"].int32(0, 0);
  if (is_over) return 0;
  // Without completions, one success ends the creation of pods, and those that run go on.
  if (!spec["completions"].present()) return succeeded > 0 ? object["status"]["active"].int32(0, 0) : parallelism;
  return std::clamp(spec["completions"].int32(0, 0) - succeeded, 0, parallelism);
}

// What the first rule for disruptions says, if there is one.
std::string_view action_on_disruption(const Field& policy) {
  std::string_view action;
  policy["rules"].for_each([&](const Field& rule) {
    rule["onPodConditions"].for_each([&](const Field& condition) {
      if (action.empty() && condition["type"].view() == "DisruptionTarget" &&
          condition["status"].view("True") == "True")
        action = rule["action"].view();
    });
  });
  return action;
}

void decode_job(const Field& object, Workload& job) {
  const Field spec = object["spec"];
  job.replicas = pods_wanted_by_job(object);
  if (spec["managedBy"].view() != "kubernetes.io/job-controller") job.manager = spec["managedBy"].text();
  job.replaces_only_ended_pods = spec["podReplacementPolicy"].view() == "Failed" || spec["podFailurePolicy"].present();
  const std::string_view action = action_on_disruption(spec["podFailurePolicy"]);
  const Field per_index = spec["backoffLimitPerIndex"];
  if (action == "Ignore") return;
  if (action.starts_with("Fail") || per_index.int32(1, 0) == 0) {
    job.retries = 0;
  } else if (spec["backoffLimit"].present() || !per_index.present()) {
    job.retries = std::max(spec["backoffLimit"].int32(6, 0) - object["status"]["failed"].int32(0, 0), 0);
  }
}

RolloutStrategy decode_strategy(Workload::Type type, const Field& spec) {
  const bool is_deployment = type == Workload::Type::kDeployment;
  const Field strategy = spec[is_deployment ? "strategy" : "updateStrategy"];
  const Field rolling = strategy["rollingUpdate"];
  strategy.allow_only("type rollingUpdate");
  rolling.allow_only("maxSurge maxUnavailable partition");
  RolloutStrategy decoded;
  if (strategy["type"].choice({"RollingUpdate", is_deployment ? "Recreate" : "OnDelete"}, 0) == 1)
    decoded.type = is_deployment ? RolloutStrategy::Type::kRecreate : RolloutStrategy::Type::kOnDelete;
  const CountOrPercent quarter{25, true};
  decoded.max_surge = CountOrPercent::decode(rolling["maxSurge"], is_deployment ? quarter : CountOrPercent{0});
  decoded.max_unavailable =
      CountOrPercent::decode(rolling["maxUnavailable"], is_deployment ? quarter : CountOrPercent{1});
  if (decoded.max_surge.value == 0 && decoded.max_unavailable.value == 0)
    rolling.reject("maxSurge and maxUnavailable must not both be 0");
  decoded.partition = rolling["partition"].int32(0, 0);
  decoded.is_paused = spec["paused"].boolean();
  return decoded;
}

LabelSelector decode_workload_selector(const Workload& workload, const Field& selector, const Labels& labels) {
  if (workload.type == Workload::Type::kJob) return LabelSelector::equal_to({{"job-name", workload.name}});
  LabelSelector decoded = workload.type == Workload::Type::kReplicationController
                              ? LabelSelector::equal_to(selector.present() ? selector.labels() : labels)
                              : decode_label_selector(selector);
  if (!decoded.matches(labels)) selector.reject("must be given, and match the template's labels");
  return decoded;
}

// They are set before the spec is decoded, since matchLabelKeys may name them.
void add_controller_labels(const Workload& workload, const Fingerprint& fingerprint, Labels& labels) {
  using enum Workload::Type;
  const std::string hash = fmt::format("{:010x}", fingerprint.whole >> 24U);
  if (workload.type == kDeployment) labels.set(kTemplateHashLabel, hash);
  if (workload.has_revisions()) labels.set(kRevisionHashLabel, std::string(kSimulatedRevision) + hash);
  if (workload.type != kJob) return;
  for (const char* key : {"job-name", "batch.kubernetes.io/job-name"}) labels.set(key, workload.name);
}

void add_daemon_tolerations(const Field& spec, PodShape& shape) {
  for (const char* condition : {"disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"})
    tolerate_condition(shape, condition, TaintEffect::kNoSchedule);
  if (spec["hostNetwork"].boolean()) tolerate_condition(shape, "network-unavailable", TaintEffect::kNoSchedule);
}

}  // namespace

CountOrPercent CountOrPercent::decode(const Field& field, CountOrPercent fallback) {
  if (!field.present()) return fallback;
  if (!field.raw().is_string()) return {field.int32(0, 0)};
  const std::string text = field.text();
  std::int32_t percent = 0;
  if (!text.ends_with('%') || !absl::SimpleAtoi(text.substr(0, text.size() - 1), &percent) || percent < 0)
    field.reject("must be a whole number, or a percentage such as 25%");
  return {percent, true};
}

std::optional<Workload::Type> workload_type(std::string_view api_version, std::string_view kind) {
  const auto* found = std::ranges::find(kWorkloadKinds, std::pair(api_version, kind));
  if (found == kWorkloadKinds.end()) return std::nullopt;
  return static_cast<Workload::Type>(found - kWorkloadKinds.begin());
}

std::optional<std::int64_t> number_in(const Labels& annotations, std::string_view key) {
  const std::string* text = annotations.find(key);
  std::int32_t number = 0;
  return text != nullptr && absl::SimpleAtoi(*text, &number) ? std::optional(number) : std::nullopt;
}

bool is_template_revision(const Field& revision) {
  const ControllerRef owner = decode_controller(revision["metadata"]);
  return owner.api_version == "apps/v1" && (owner.kind == "StatefulSet" || owner.kind == "DaemonSet");
}

Workload decode_workload(const KindSpec& kind, Workload::Type type, const Field& object, ObjectDecoder& decoder,
                         PodFactsTable& facts) {
  using enum Workload::Type;
  const Field metadata = object["metadata"];
  const Field spec = object["spec"];
  const Field pod = spec["template"];
  spec.expect_only(
      "replicas selector template strategy updateStrategy minReadySeconds revisionHistoryLimit paused "
      "progressDeadlineSeconds serviceName podManagementPolicy "
      "volumeClaimTemplates persistentVolumeClaimRetentionPolicy ordinals parallelism completions completionMode "
      "activeDeadlineSeconds podFailurePolicy successPolicy "
      "backoffLimit backoffLimitPerIndex maxFailedIndexes manualSelector ttlSecondsAfterFinished suspend "
      "podReplacementPolicy managedBy");
  const Meta meta = decode_meta(metadata, true);
  Workload workload;
  workload.type = type;
  workload.kind = qualified_kind(kind.api_version, kind.name);
  workload.ns = meta.ns;
  workload.name = meta.name.empty() ? metadata["generateName"].text() + "new" : meta.name;
  workload.created = meta.created;
  workload.is_terminating = meta.terminating;
  workload.controller = decode_controller(metadata);
  workload.replicas = spec["replicas"].int32(1, 0);
  if (type == kJob) decode_job(object, workload);
  workload.strategy = decode_strategy(type, spec);
  workload.revision = number_in(meta.annotations, kRevisionAnnotation)
                          .value_or(number_in(meta.annotations, "rollout.argoproj.io/revision").value_or(0));
  workload.desired_replicas = number_in(meta.annotations, kDesiredReplicasAnnotation);
  workload.first_ordinal = spec["ordinals"]["start"].int32(0, 0);
  workload.is_ordered = spec["podManagementPolicy"].choice({"OrderedReady", "Parallel"}, 0) == 0;
  spec["volumeClaimTemplates"].for_each([&](const Field& item) {
    workload.claim_templates.push_back({item["metadata"]["name"].required_text(), item.json()});
  });

  auto made = std::make_shared<PodTemplate>();
  made->fingerprint = Fingerprint::of(pod, metadata);
  PodShape shape;
  shape.ns = workload.ns;
  shape.labels = pod["metadata"]["labels"].labels();
  shape.controller = {kind.api_version, kind.name, workload.name, meta.uid};
  workload.selector = decode_workload_selector(workload, spec["selector"], shape.labels);
  add_controller_labels(workload, made->fingerprint, shape.labels);
  made->pod.annotations = pod["metadata"]["annotations"].labels();
  decode_pod_spec(pod["spec"], pod["status"], shape, made->pod);
  decode_extra_fields(decoder.schema(), pod, shape, made->pod);
  add_default_tolerations(shape);
  if (type == kDaemonSet) add_daemon_tolerations(pod["spec"], shape);
  made->pod.shape = decoder.shapes().intern(std::move(shape));
  made->facts = facts.decode(pod["spec"], false);
  workload.pod_template = std::move(made);
  return workload;
}

void inherit(Workload& workload, const Workload& before) {
  workload.injected = before.injected;
  workload.raised = before.raised;
  workload.former_template = before.former_template;
  if (workload.pod_template->fingerprint.matches(before.pod_template->fingerprint)) {
    workload.pod_template = before.pod_template;
  } else if (!workload.former_template) {
    workload.former_template = before.pod_template;
  } else if (workload.pod_template->fingerprint.matches(workload.former_template->fingerprint)) {
    workload.former_template = nullptr;
  }
}

}  // namespace berth::simulation
