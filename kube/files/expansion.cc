#include "kube/files/expansion.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>
#include <variant>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "framework/support/input_error.h"
#include "kube/files/limits.h"

namespace berth {
namespace {

ClaimDraft claim_from(const ClaimDraft& pattern, const std::string& ns, std::string name) {
  ClaimDraft draft{std::make_shared<PersistentVolumeClaim>(*pattern.claim), pattern.takes_default_class};
  draft.claim->ns = ns;
  draft.claim->name = std::move(name);
  draft.claim->uid = made_up_uid("PersistentVolumeClaim", draft.claim->key());
  return draft;
}

// Also where matchLabelKeys has merged the old value into a selector.
void replace_label(PodShape& shape, const std::string& key, const std::string& value) {
  const std::vector<std::string> old = {*shape.labels.find(key)};
  const auto replace_in = [&](LabelSelector& selector) {
    for (Requirement& requirement : selector.requirements) {
      if (requirement.key == key && requirement.values == old) requirement.values = {value};
    }
  };
  shape.labels.set(key, value);
  for (SpreadConstraint& constraint : shape.spread) replace_in(constraint.selector);
  for (auto* terms : {&shape.affinity.required, &shape.affinity.preferred, &shape.anti_affinity.required,
                      &shape.anti_affinity.preferred}) {
    for (PodAffinityTerm& term : *terms) replace_in(term.selector);
  }
}

// Roughly what each pod copies from the template. Replicas share their shape; ordinals and daemons do not.
std::size_t bytes_copied_per_pod(const Workload& workload) {
  const Pod& pod = *workload.draft.pod;
  std::size_t bytes = CacheKey::of(workload.meta.name, pod.annotations, pod.scheduling_gates).size();
  if (workload.type == Workload::Type::kStatefulSet || workload.type == Workload::Type::kDaemonSet)
    bytes += CacheKey::of(workload.shape).size();
  return bytes + (workload.claim_templates.size() + workload.ephemeral_claims.size()) * sizeof(PersistentVolumeClaim);
}

// The node of a DaemonSet's pod, bound or not.
std::string_view target_of(const Pod& pod) {
  const auto& required = pod.shape->node_affinity.required;
  if (!pod.node_name.empty() || !required || required->terms.empty() || required->terms.front().fields.empty())
    return pod.node_name;
  return required->terms.front().fields.front().values.front();
}

}  // namespace

std::string made_up_uid(std::string_view kind, std::string_view key) { return fmt::format("{}:{}", kind, key); }

ClaimDraft ephemeral_claim_for(const Pod& pod, const ClaimDraft& pattern) {
  ClaimDraft draft = claim_from(pattern, pod.ns(), pod.name + "-" + pattern.claim->name);
  draft.claim->controller_uid = pod.uid;
  return draft;
}

Expander::Expander(const std::vector<Object>& objects, const std::vector<Workload>& workloads, ShapeTable& shapes,
                   std::int64_t max_pods)
    : workloads_(workloads), shapes_(shapes) {
  if (workloads.empty()) return;
  for (const Object& object : objects) {
    if (const auto* node = std::get_if<NodePtr>(&object)) nodes_.push_back(node->get());
    const auto* pod = std::get_if<PodPtr>(&object);
    if (pod == nullptr) continue;
    pod_keys_.insert((*pod)->key());
    if (!(*pod)->finished && !(*pod)->terminating) pods_[(*pod)->ns()][(*pod)->shape.get()].push_back(pod->get());
  }
  for (const Workload& each : workloads_) {
    if (each.type == Workload::Type::kDeployment) deployments_.insert(each.meta.key());
    if (each.type == Workload::Type::kReplicaSet && each.owner.kind == "Deployment")
      replica_sets_.emplace(each.meta.ns + '/' + each.owner.name, &each);
  }
  // Refuses an oversized total before any of it is made.
  std::int64_t pods = 0;
  std::size_t bytes = 0;
  for (const Workload& each : workloads_) {
    if (is_run_by_deployment(each)) continue;
    const std::int64_t count =
        each.type == Workload::Type::kDaemonSet ? std::ssize(nodes_) : std::max<std::int64_t>(each.wanted, 0);
    pods += count;
    if (pods > max_pods)
      throw InputError(fmt::format("{}: workloads expand past the limit of {} pods", each.place, max_pods));
    bytes += count * bytes_copied_per_pod(each);
    if (bytes > kMaxTemplateBytes)
      throw InputError(
          fmt::format("{}: templates expand past the limit of {} GiB", each.place, kMaxTemplateBytes >> 30U));
  }
}

std::vector<const Pod*> Expander::active_pods_of(const Workload& workload) const {
  std::vector<const Pod*> found;
  const auto pods = pods_.find(workload.meta.ns);
  if (pods == pods_.end()) return found;
  for (const auto& [shape, alike] : pods->second) {
    const ControllerRef& owner = shape->controller;
    const bool adoptable = owner.kind.empty() && workload.type != Workload::Type::kDeployment;
    const bool owned =
        workload.type == Workload::Type::kDeployment
            ? owner.kind == "ReplicaSet" && owner.name.substr(0, owner.name.rfind('-')) == workload.meta.name
            : owner.kind == workload.shape.controller.kind && owner.name == workload.meta.name;
    if ((owned || adoptable) && workload.selector.matches(shape->labels))
      found.insert(found.end(), alike.begin(), alike.end());
  }
  return found;
}

bool Expander::is_run_by_deployment(const Workload& set) const {
  return set.owner.kind == "Deployment" && deployments_.contains(set.meta.ns + '/' + set.owner.name);
}

const Workload* Expander::newest_replica_set(const Workload& deployment) const {
  const auto rank = [](const Workload& set) {
    const std::string* revision = set.meta.annotations.find("deployment.kubernetes.io/revision");
    return std::tuple(revision != nullptr ? revision->size() : 0, revision != nullptr ? *revision : "",
                      set.meta.created);
  };
  const Workload* newest = nullptr;
  for (auto [each, end] = replica_sets_.equal_range(deployment.meta.key()); each != end; ++each) {
    if (newest == nullptr || rank(*each->second) > rank(*newest)) newest = each->second;
  }
  return newest;
}

Expansion Expander::expand(const Workload& workload) {
  using enum Workload::Type;
  Expansion out;
  if (is_run_by_deployment(workload)) return out;
  if (workload.type == kStatefulSet) {
    add_ordinals(workload, out);
  } else if (workload.type == kDaemonSet) {
    add_daemons(workload, out);
  } else if (const std::int64_t lacking = workload.wanted - std::ssize(active_pods_of(workload));
             workload.type != kDeployment) {
    add_replicas(workload, workload.shape, lacking, out);
  } else if (const Workload* set = newest_replica_set(workload)) {
    // The Deployment's template is the one that a user edits; the set gives the pods their identity.
    PodShape shape = workload.shape;
    const std::string* hash = set->shape.labels.find("pod-template-hash");
    if (hash != nullptr) replace_label(shape, "pod-template-hash", *hash);
    shape.controller = set->shape.controller;
    add_replicas(workload, shape, lacking, out);
  } else {
    auto made =
        std::make_shared<ReplicaSet>(ReplicaSet{{workload.meta.ns, workload.meta.name + "-" + workload.template_hash},
                                                workload.selector,
                                                static_cast<std::int32_t>(workload.wanted)});
    made->selector.requirements.push_back({"pod-template-hash", Operator::kIn, {workload.template_hash}});
    PodShape shape = workload.shape;
    shape.controller = {"apps/v1", "ReplicaSet", made->name, made_up_uid("ReplicaSet", made->key())};
    out.replica_set = std::move(made);
    add_replicas(workload, shape, lacking, out);
  }
  return out;
}

void Expander::add_pod(const Workload& workload, std::string name, ShapePtr shape, Expansion& out) {
  auto pod = std::make_shared<Pod>(*workload.draft.pod);
  pod->shape = std::move(shape);
  pod->name = std::move(name);
  pod->uid = made_up_uid("Pod", pod->key());
  for (const ClaimDraft& pattern : workload.ephemeral_claims) out.claims.push_back(ephemeral_claim_for(*pod, pattern));
  out.pods.push_back({std::move(pod), workload.draft.priority_class});
}

void Expander::add_replicas(const Workload& source, const PodShape& shape, std::int64_t count, Expansion& out) {
  const ShapePtr shared = shapes_.intern(shape);
  for (std::int64_t number = 0; std::ssize(out.pods) < count; ++number) {
    std::string name = fmt::format("{}-{}", source.meta.name, number);
    if (pod_keys_.insert(source.meta.ns + '/' + name).second) add_pod(source, std::move(name), shared, out);
  }
}

void Expander::add_ordinals(const Workload& workload, Expansion& out) {
  for (std::int64_t ordinal = workload.first_ordinal; ordinal < workload.first_ordinal + workload.wanted; ++ordinal) {
    std::string name = fmt::format("{}-{}", workload.meta.name, ordinal);
    if (!pod_keys_.insert(workload.meta.ns + '/' + name).second) continue;
    PodShape shape = workload.shape;
    shape.labels.set("statefulset.kubernetes.io/pod-name", name);
    shape.labels.set("apps.kubernetes.io/pod-index", std::to_string(ordinal));
    for (const ClaimDraft& pattern : workload.claim_templates) {
      shape.volumes.push_back(
          {PodVolume::Type::kClaim,
           out.claims.emplace_back(claim_from(pattern, shape.ns, pattern.claim->name + "-" + name)).claim->name});
    }
    add_pod(workload, std::move(name), shapes_.intern(std::move(shape)), out);
  }
}

void Expander::add_daemons(const Workload& workload, Expansion& out) {
  const PodShape& pattern = workload.shape;
  absl::flat_hash_set<std::string_view> served;
  for (const Pod* pod : active_pods_of(workload)) served.insert(target_of(*pod));
  for (const Node* node : nodes_) {
    if (workload.wanted == 0 || served.contains(node->name) ||
        !selects_node(pattern.node_selector, pattern.node_affinity.required, *node) ||
        !tolerates_hard_taints(pattern.tolerations, *node))
      continue;
    PodShape shape = pattern;
    shape.node_affinity.required = NodeSelector{{{{}, {{"metadata.name", Operator::kIn, {node->name}}}}}};
    std::string name = workload.meta.name + "-" + node->name;
    while (!pod_keys_.insert(workload.meta.ns + '/' + name).second) name += "-new";
    add_pod(workload, std::move(name), shapes_.intern(std::move(shape)), out);
  }
}

}  // namespace berth
