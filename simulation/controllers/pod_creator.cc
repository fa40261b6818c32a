#include "simulation/controllers/pod_creator.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "framework/support/input_error.h"

namespace berth::simulation {
namespace {

// Admission adds to a pod, and takes nothing away.
bool could_have_become(const PodShape& pattern, const PodShape& pod) {
  const bool has_sidecars = pod.container_count > pattern.container_count;
  const auto is_selected = [&](const Labels::Entry& entry) {
    const std::string* value = pod.node_selector.find(entry.first);
    return value != nullptr && *value == entry.second;
  };
  return (has_sidecars ? covers(pod.demand.requests, pattern.demand.requests)
                       : pod.demand.requests == pattern.demand.requests) &&
         std::ranges::all_of(pattern.node_selector, is_selected) &&
         (pod.controller.kind == "DaemonSet" || !pattern.node_affinity.required ||
          pod.node_affinity.required == pattern.node_affinity.required) &&
         pod.affinity.required.size() >= pattern.affinity.required.size() &&
         pod.anti_affinity.required.size() >= pattern.anti_affinity.required.size() &&
         pod.spread.size() >= pattern.spread.size();
}

}  // namespace

PodCreator::PodCreator(ApiServer& api, ObjectId workload, const PodTemplate& pod_template, bool may_preempt)
    : api_(api),
      id_(workload),
      workload_(std::static_pointer_cast<const Workload>(api.store[workload].details)),
      template_(pod_template),
      may_preempt_(may_preempt) {
  api.history.refusals.erase(workload);
}

void PodCreator::admit() try {
  admitted_ = api_.admission.admit(template_.pod.shape, template_.facts);
  if (const std::string& name = template_.pod.node_name; !name.empty() && !api_.store.get("Node", "", name).exists())
    admitted_.refusal = fmt::format("the template names node {}, which does not exist", name);
  const Workload& top = *api_.store[top_workload(api_.store, id_)].as<Workload>();
  Resources extra = top.injected;
  top.raised.for_each([&](std::string_view name, std::int64_t least) {
    extra.set(name, std::max(extra.get(name), least - admitted_.shape->demand.requests.get(name)));
  });
  if (may_preempt_ && extra == Resources()) return;
  PodShape shape = *admitted_.shape;
  shape.never_preempts |= !may_preempt_;
  const PaddedRequests padding{extra.cpu_millis, extra.memory_bytes};
  shape.demand.requests += extra;
  shape.demand.padded_when_incoming += padding;
  shape.demand.padded_when_placed += padding;
  admitted_.shape = api_.decoder->shapes().intern(std::move(shape));
  if (extra == Resources()) return;
  api_.history.unmodelled.add(top.title(),
                              top.injected != Resources()
                                  ? "its pods have containers that the template lacks, so a webhook must add them; "
                                    "new pods are given the same extra requests"
                                  : "its pods request more than the template, so an autoscaler or a webhook must "
                                    "raise that; new pods are given as much as the largest");
} catch (const InputError& error) {
  throw InputError(fmt::format("{}: {} {}: {}", workload_->place, workload_->kind, workload_->name, error.what()));
}

bool PodCreator::create(std::string name, const std::function<void(PodShape&)>& tailor) {
  if (!admitted_.shape) admit();
  std::string refusal = admitted_.refusal;
  if (refusal.empty()) {
    Pod pod = template_.pod;
    pod.name = std::move(name);
    pod.shape = admitted_.shape;
    if (tailor) {
      PodShape shape = *admitted_.shape;
      tailor(shape);
      pod.shape = api_.decoder->shapes().intern(std::move(shape));
    }
    refusal = api_.create_pod(std::move(pod), admitted_.facts, id_);
  }
  if (!refusal.empty()) refuse(1, refusal);
  return refusal.empty();
}

void PodCreator::refuse(std::int64_t pods, const std::string& reason) {
  History::Refusal& refusal = api_.history.refusals[id_];
  refusal.workload = api_.store[top_workload(api_.store, id_)].details->title();
  refusal.pods += pods;
  if (!reason.empty()) refusal.reason = reason;
}

bool covers(const Resources& has, const Resources& needs) {
  bool is_covered = true;
  needs.for_each([&](std::string_view name, std::int64_t amount) { is_covered &= has.get(name) >= amount; });
  return is_covered;
}

ShapePtr admitted_shape(ApiServer& api, const PodTemplate& pattern) try {
  return api.admission.admit(pattern.pod.shape, pattern.facts).shape;
} catch (const InputError&) {
  // The class that is missing is named when a pod is created.
  return pattern.pod.shape;
}

bool resembles_template(ApiServer& api, const Workload& workload, const Pod& pod) {
  const PodTemplate& pattern = *workload.pod_template;
  // A pod without its controller's hash was written by hand, and may differ in ways that mean nothing.
  if (!pod.labels().contains(kTemplateHashLabel) && !pod.labels().contains(kRevisionHashLabel))
    return covers(pod.requests(), pattern.pod.requests());
  if (could_have_become(*pattern.pod.shape, *pod.shape)) return true;
  const ShapePtr admitted = admitted_shape(api, pattern);
  if (could_have_become(*admitted, *pod.shape)) return true;
  if (!covers(admitted->demand.requests, pod.requests())) {
    api.history.unmodelled.add(workload.title(),
                               "its pods request more than the template, and the input has no ReplicaSet or "
                               "ControllerRevision to say why; the template is taken to have changed");
  }
  return false;
}

const ControllerRevision* revision_of(const Store& store, const Workload& workload, const Pod& pod) {
  const std::string* hash = pod.labels().find(kRevisionHashLabel);
  if (hash == nullptr) return nullptr;
  // A StatefulSet's label is the revision's whole name, and a DaemonSet's is its end.
  const std::string name = workload.type == Workload::Type::kDaemonSet ? workload.name + '-' + *hash : *hash;
  return store.get("ControllerRevision", workload.ns, name).as<ControllerRevision>();
}

bool is_up_to_date(ApiServer& api, const Workload& workload, const Pod& pod) {
  const std::string* hash = pod.labels().find(kRevisionHashLabel);
  if (hash != nullptr && hash->starts_with(kSimulatedRevision))
    return *hash == *workload.shape().labels.find(kRevisionHashLabel);
  if (const ControllerRevision* revision = revision_of(api.store, workload, pod))
    return revision->fingerprint.matches(workload.pod_template->fingerprint);
  return !workload.former_template && resembles_template(api, workload, pod);
}

void replace_label(PodShape& shape, std::string_view key, const std::string& value) {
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

}  // namespace berth::simulation
