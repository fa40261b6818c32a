// What the workload controllers make of an input that is incomplete.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "framework/model/cache_key.h"
#include "framework/model/selector_index.h"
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
  if (workload.has_revisions()) bytes += CacheKey::of(workload.shape()).size();
  for (const auto* claims : {&workload.claim_templates, &pattern.facts->ephemeral_claims}) {
    for (const ClaimTemplate& claim : *claims) bytes += kBytesPerClaim + claim.json.size();
  }
  return bytes;
}

void raise_amount(Resources& amounts, std::string_view name, std::int64_t least) {
  if (least > amounts.get(name)) amounts.set(name, least);
}

// Whether a pod of the input was made from `pattern`, and not from an older template of its workload.
bool is_made_from(ApiServer& api, const Workload& workload, const PodTemplate& pattern, const Pod& pod) {
  if (!workload.has_revisions()) return true;
  if (const ControllerRevision* revision = revision_of(api.store, workload, pod))
    return revision->fingerprint.matches(pattern.fingerprint);
  return workload.former_template || resembles_template(api, workload, pod);
}

}  // namespace

void WorkloadControllers::take_stock() {
  if (api_.index.workloads().empty()) return;
  check_limits();
  adopt_orphans();
  make_up_replica_sets();
  for (const ObjectId id : ObjectIds(edited_)) note_larger_pods(id);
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
  SelectorIndex<ObjectId> adopters;
  for (const ObjectId id : api_.index.workloads()) {
    const Workload& each = *workload_at(id);
    if (each.type != Workload::Type::kDeployment && !each.is_terminating) adopters.insert(each.ns, each.selector, id);
  }
  absl::flat_hash_map<const PodShape*, ObjectId> adopter_of;
  for (ObjectId id = 0; id < api_.store.size() && !adopters.empty(); ++id) {
    const Pod* pod = api_.store[id].pod();
    if (!is_active(pod) || api_.store[id].owner != kNoObject) continue;
    const auto [adopter, is_new] = adopter_of.try_emplace(pod->shape.get(), kNoObject);
    if (is_new) {
      adopters.for_each_candidate(pod->ns(), pod->labels(), [&, &first = adopter->second](ObjectId each) {
        if ((first == kNoObject || each < first) && workload_at(each)->selector.matches(pod->labels())) first = each;
      });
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
      const std::uint64_t unlike = std::hash<std::string>()(name);
      pattern = {{.shape = pod.shape}, facts_for_copy(sample), {unlike, unlike}};
    }
    add_replica_set(owner, name, pattern, pod.labels().find(kTemplateHashLabel), replicas);
  }
}

// A webhook may inject a sidecar, and an autoscaler may raise requests. Either shows in the pods and not in the
// template.
void WorkloadControllers::note_larger_pods(ObjectId id) {
  const Ptr<Workload> workload = workload_at(id);
  if (!workload) return;
  const ObjectId top = top_workload(api_.store, id);
  const Ptr<Workload> known = workload_at(top);
  Resources injected = known->injected;
  Resources raised = known->raised;
  const PodTemplate& pattern = workload->input_template();
  const PodShape* last_shape = nullptr;
  ShapePtr admitted;
  for (const ObjectId each : api_.index.owned_by(id).pods) {
    const Pod& pod = *api_.store[each].pod();
    if (!facts_of(api_.store[each]).is_stored || std::exchange(last_shape, pod.shape.get()) == pod.shape.get())
      continue;
    if (covers(pattern.pod.requests(), pod.requests()) || !is_made_from(api_, *workload, pattern, pod)) continue;
    if (!admitted) admitted = admitted_shape(api_, pattern);
    const bool has_sidecars = pod.shape->container_count > admitted->container_count;
    pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
      const std::int64_t extra = amount - admitted->demand.requests.get(name);
      if (extra > 0) raise_amount(has_sidecars ? injected : raised, name, has_sidecars ? extra : amount);
    });
  }
  if (injected == known->injected && raised == known->raised) return;
  Workload changed = *known;
  changed.injected = std::move(injected);
  changed.raised = std::move(raised);
  update(top, std::move(changed));
}

}  // namespace berth::simulation
