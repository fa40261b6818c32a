// What the workload controllers make of an input that is incomplete.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "framework/model/cache_key.h"
#include "framework/support/input_error.h"
#include "kube/files/limits.h"
#include "simulation/controllers/workload_controllers.h"

namespace berth::simulation {
namespace {

// What a claim takes in memory, beside its text.
constexpr std::size_t kBytesPerClaim = 600;

// Roughly what each pod copies from the template. Replicas share their shape; ordinals and daemons do not.
std::size_t bytes_copied_per_pod(const Workload& workload) {
  const PodTemplate& pattern = *workload.pod_template;
  std::size_t bytes = CacheKey::of(workload.name, pattern.pod.annotations, pattern.pod.scheduling_gates).size();
  if (workload.type == Workload::Type::kStatefulSet || workload.type == Workload::Type::kDaemonSet)
    bytes += CacheKey::of(workload.shape()).size();
  for (const auto* claims : {&workload.claim_templates, &pattern.facts->ephemeral_claims}) {
    for (const ClaimTemplate& claim : *claims) bytes += kBytesPerClaim + claim.json.size();
  }
  return bytes;
}

}  // namespace

void WorkloadControllers::take_stock() {
  if (api_.index.workloads().empty()) return;
  check_limits();
  adopt_orphans();
  make_up_replica_sets();
  for (const ObjectId id : ObjectIds(edited_)) note_injected_containers(id);
}

// Refuses an oversized total before any of it is made.
void WorkloadControllers::check_limits() const {
  std::int64_t pods = 0;
  std::size_t bytes = 0;
  for (const ObjectId id : api_.index.workloads()) {
    const Workload& each = *workload_at(id);
    const Workload& top = *workload_at(top_workload(api_.store, id));
    std::int64_t count = each.type == Workload::Type::kDaemonSet ? std::ssize(api_.index.nodes()) : each.replicas;
    // A Deployment has counted the pods of its sets, up to its own replicas.
    if (&top != &each) count = std::max<std::int64_t>(count - top.replicas, 0);
    const auto refuse = [&](const std::string& cause) {
      throw InputError(fmt::format("{}: {} {}: {}", each.place, each.kind, each.name, cause));
    };
    pods += count;
    if (pods > options_.max_pods) refuse(fmt::format("workloads expand past the limit of {} pods", options_.max_pods));
    if (count != 0) bytes += count * bytes_copied_per_pod(each);
    if (bytes > kMaxTemplateBytes)
      refuse(fmt::format("templates expand past the limit of {} GiB", kMaxTemplateBytes >> 30U));
  }
}

void WorkloadControllers::adopt_orphans() {
  std::map<std::string, std::vector<ObjectId>> adopters;  // By namespace.
  for (const ObjectId id : api_.index.workloads()) {
    const Workload& each = *workload_at(id);
    if (each.type != Workload::Type::kDeployment && !each.is_terminating) adopters[each.ns].push_back(id);
  }
  absl::flat_hash_map<const PodShape*, ObjectId> adopter_of;
  for (ObjectId id = 0; id < api_.store.size() && !adopters.empty(); ++id) {
    const Pod* pod = api_.store[id].pod();
    if (!is_active(pod) || api_.store[id].owner != kNoObject) continue;
    const auto [adopter, is_new] = adopter_of.try_emplace(pod->shape.get(), kNoObject);
    if (const auto candidates = adopters.find(pod->ns()); is_new && candidates != adopters.end()) {
      const auto found = std::ranges::find_if(
          candidates->second, [&](ObjectId each) { return workload_at(each)->selector.matches(pod->labels()); });
      if (found != candidates->second.end()) adopter->second = *found;
    }
    const Ptr<Workload> workload = workload_at(adopter->second);
    // A StatefulSet adopts only pods that have one of its names.
    if (!workload || (workload->type == Workload::Type::kStatefulSet && !pod->name.starts_with(workload->name + '-')))
      continue;
    api_.store.set(id, {api_.store[id].object, api_.store[id].details, adopter->second});
  }
}

// `kubectl get deployments,pods` leaves them out. A Deployment's sets are called DEPLOYMENT-HASH.
void WorkloadControllers::make_up_replica_sets() {
  for (ObjectId id = 0; id < api_.store.size(); ++id) {
    if (api_.store[id].exists() || api_.index.owned_by(id).pods.empty()) continue;
    const std::int64_t replicas = std::ssize(api_.index.owned_by(id).pods);
    const Record sample = api_.store[*api_.index.owned_by(id).pods.begin()];
    const Pod& pod = *sample.pod();
    const std::string& name = pod.shape->controller.name;
    if (kind_of(pod.shape->controller) != "ReplicaSet") continue;
    const ObjectId owner = api_.store.find("Deployment", pod.ns(), name.substr(0, name.rfind('-')));
    const Ptr<Workload> deployment = workload_at(owner);
    if (!deployment || !deployment->selector.matches(pod.labels())) continue;
    PodTemplate pattern = *deployment->pod_template;
    if (deployment->former_template || !resembles_template(api_, *deployment, pod)) {
      auto facts = std::make_shared<PodFacts>(facts_of(sample));
      facts->is_stored = false;
      const std::uint64_t unlike = std::hash<std::string>()(name);
      pattern = {{.shape = pod.shape}, std::move(facts), {unlike, unlike}};
    }
    add_replica_set(owner, name, pattern, pod.labels().find(kTemplateHashLabel), replicas);
  }
}

// A sidecar that a webhook injects is in the pods and not in the template.
void WorkloadControllers::note_injected_containers(ObjectId id) {
  const Ptr<Workload> workload = workload_at(id);
  const ObjectIds& pods = api_.index.owned_by(id).pods;
  if (!workload || pods.empty() || workload->injected != Resources()) return;
  const Record& sample = api_.store[*pods.begin()];
  const PodTemplate& pattern = workload->former_template ? *workload->former_template : *workload->pod_template;
  if (!facts_of(sample).is_stored || sample.pod()->shape->container_count <= pattern.pod.shape->container_count) return;
  Resources injected;
  sample.pod()->requests().for_each([&](std::string_view name, std::int64_t amount) {
    injected.set(name, std::max<std::int64_t>(amount - pattern.pod.requests().get(name), 0));
  });
  for (const ObjectId each : {id, top_workload(api_.store, id)}) {
    Workload changed = *workload_at(each);
    changed.injected = injected;
    update(each, std::move(changed));
  }
}

}  // namespace berth::simulation
