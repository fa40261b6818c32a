#include "simulation/input/record_decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "framework/json/selectors.h"
#include "kube/manifest/pod_decoder.h"

namespace berth::simulation {
namespace {

template <class T>
Ptr<Details> details_from(const KindSpec& kind, const Field& object) {
  const Field metadata = object["metadata"];
  auto details = std::make_shared<T>();
  details->kind = qualified_kind(kind.api_version, kind.name);
  details->name = metadata["name"].required_text();
  if (kind.namespaced) details->ns = metadata["namespace"].view().empty() ? "default" : metadata["namespace"].view();
  if constexpr (!std::is_same_v<T, ControllerRevision>) details->json = object.json();
  decode_details(object, *details);
  return details;
}

bool has_ready_condition(const Field& object) {
  bool found = false;
  object["status"]["conditions"].for_each([&](const Field& each) { found |= each["type"].view() == "Ready"; });
  return found;
}

// A pod that someone typed is refused, so that they can mend it. One that is bound or comes from a cluster is a fact.
// Returns whether all of it could be read.
bool decode_or_salvage(const Field& object, const KubernetesRelease& release, const Field::Warn& warn, PodShape& shape,
                       Pod& pod) try {
  decode_pod(object, release, shape, pod);
  return true;
} catch (const InputError& error) {
  const bool is_dumped = !object["metadata"]["uid"].view().empty();
  if (!warn || (!is_dumped && object["spec"]["nodeName"].view().empty())) throw;
  const bool has_requests = salvage_pod(is_dumped ? Field(object.raw()) : object, release, error.what(), shape, pod);
  if (!has_requests && !is_dumped) throw;
  warn(fmt::format("Pod {}/{}: {}; {}", shape.ns, pod.name, error.what(),
                   pod.node_name.empty() ? "it stays pending"
                   : has_requests        ? "the rest of the pod counts"
                                         : "its requests cannot be counted"));
  return false;
}

Ptr<PodFacts> facts_of_salvaged_pod() {
  auto facts = std::make_shared<PodFacts>();
  facts->is_stored = facts->states_priority = true;
  return facts;
}

}  // namespace

std::vector<KindSpec> simulated_kinds(const Schema& schema) {
  std::vector<KindSpec> kinds(schema.kinds.begin(), schema.kinds.end());
  for (const KindSpec& kind :
       std::initializer_list<KindSpec>{{"apps/v1", "Deployment", "deployments", true},
                                       {"apps/v1", "DaemonSet", "daemonsets", true},
                                       {"apps/v1", "ControllerRevision", "controllerrevisions", true},
                                       {"batch/v1", "Job", "jobs", true},
                                       {"scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"},
                                       {"node.k8s.io/v1", "RuntimeClass", "runtimeclasses"},
                                       {"v1", "LimitRange", "limitranges", true},
                                       {"v1", "ResourceQuota", "resourcequotas", true}}) {
    if (schema.find(kind.api_version, kind.name) == nullptr) kinds.push_back(kind);
  }
  return kinds;
}

RecordDecoder::RecordDecoder(Schema schema, Time now)
    : schema_(std::move(schema)), now_(now), kinds_(simulated_kinds(schema_)), decoder_(schema_) {}

const KindSpec* RecordDecoder::find_kind(std::string_view api_version, std::string_view name) const {
  const auto found = std::ranges::find_if(
      kinds_, [&](const KindSpec& kind) { return kind.name == name && kind.api_version == api_version; });
  return found != kinds_.end() ? &*found : nullptr;
}

const KindSpec* RecordDecoder::find_resource(std::string_view api_version, std::string_view resource) const {
  const auto found = std::ranges::find_if(
      kinds_, [&](const KindSpec& kind) { return kind.resource == resource && kind.api_version == api_version; });
  return found != kinds_.end() ? &*found : nullptr;
}

Record RecordDecoder::decode(const KindSpec& kind, const Field& object, const Field::Warn& warn) {
  const KindInfo* read = schema_.find(kind.api_version, kind.name);
  if (read != nullptr && read->is<Pod>()) return decode_pod_record(object, warn);
  if (read != nullptr) (void)object["metadata"]["name"].required_text();
  Record record;
  if (read != nullptr) record.object = decoder_.decode(*read, object);
  if (record.node() != nullptr) {
    record.details = decode_node_facts(object);
    return record;
  }
  record.details = decode_other_details(kind, object);
  if (read == nullptr) return record;
  Meta& meta = unshared_meta(record.object);
  if (meta.uid.empty()) meta.uid = made_up_uid(kind.name, meta.key());
  if (meta.created == Time()) meta.created = now_;
  return record;
}

Record RecordDecoder::decode_part(std::string_view as, const Field& object) {
  const KindSpec kind{object["apiVersion"].text(), object["kind"].text()};
  const Workload::Type type = *workload_type(as == "Job" ? "batch/v1" : "apps/v1", as);
  return {.details = std::make_shared<const Workload>(decode_workload(kind, type, object, decoder_, facts_))};
}

Record RecordDecoder::decode_pod_record(const Field& object, const Field::Warn& warn) {
  auto pod = std::make_shared<Pod>();
  PodShape shape;
  const bool is_whole = decode_or_salvage(object, decoder_.schema().release, warn, shape, *pod);
  decode_extra_fields(schema_, object, shape, *pod);
  const bool is_stored = !pod->uid.empty();
  if (!is_stored) add_default_tolerations(shape);
  pod->shape = shapes().intern(std::move(shape));
  if (pod->created == Time()) pod->created = now_;
  if (schema_.keeps_json) pod->json = object.json();
  // A bound pod of which no kubelet has said anything yet is taken to start.
  if (!pod->ready && !pod->node_name.empty()) pod->ready = !is_whole || !has_ready_condition(object);
  if (!is_whole) return {PodPtr(std::move(pod)), facts_of_salvaged_pod()};
  Ptr<PodFacts> facts = facts_.decode(object["spec"], is_stored);
  const bool is_draft = !is_stored || !facts->states_priority;
  return {PodPtr(std::move(pod)), std::move(facts), kNoObject, is_draft};
}

Ptr<Details> RecordDecoder::decode_other_details(const KindSpec& kind, const Field& object) {
  if (const std::optional<Workload::Type> type = workload_type(kind.api_version, kind.name))
    return std::make_shared<const Workload>(decode_workload(kind, *type, object, decoder_, facts_));
  const std::string name = qualified_kind(kind.api_version, kind.name);
  if (name == "PersistentVolumeClaim") return details_from<ClaimFacts>(kind, object);
  if (name == "PodDisruptionBudget") return details_from<BudgetSpec>(kind, object);
  if (name == "ControllerRevision") return details_from<ControllerRevision>(kind, object);
  if (name == "PriorityClass") return details_from<PriorityClass>(kind, object);
  if (name == "RuntimeClass") return details_from<RuntimeClass>(kind, object);
  if (name == "LimitRange") return details_from<LimitRange>(kind, object);
  if (name == "ResourceQuota") return details_from<ResourceQuota>(kind, object);
  return details_from<Details>(kind, object);
}

}  // namespace berth::simulation
