#include "simulation/api/api_server.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <utility>

#include "framework/model/matching.h"
#include "framework/support/input_error.h"

namespace berth::simulation {
namespace {

// A pod may be replaced this many times on average before a simulation gives its controller up.
constexpr std::int64_t kMaxReplacements = 100;
// Tells the volume binder's stand-in that no real binder has had the chance to bind the claim.
constexpr std::string_view kFromTemplateAnnotation = "berth.scheduling/simulated";

std::string describe_removal(const Pod& pod, RemovalCause cause) {
  constexpr std::array kTexts = {"was deleted from {}",          "was preempted from {}",
                                 "was evicted from {}",          "was on {}, which failed",
                                 "was evicted by a taint of {}", "was on {}, which does not exist"};
  return fmt::format(fmt::runtime(kTexts[static_cast<std::size_t>(cause)]), "node " + pod.node_name);
}

// Whether an object of the input, other than a pod or a node, has yet to be stored by an API server.
bool is_from_manifest(const Record& record) {
  if (const auto* workload = record.as<Workload>()) return workload->shape().controller.uid.empty();
  const auto* object = std::get_if<AnyObject>(&record.object);
  const std::string& kind = record.details->kind;
  return object != nullptr && object->meta().uid == made_up_uid(kind.substr(0, kind.find('.')), object->meta().key());
}

}  // namespace

Pod unscheduled_copy(const Pod& pod) {
  Pod copy{.shape = pod.shape, .name = pod.name, .annotations = pod.annotations};
  for (const auto& [path, value] : pod.fields) {
    if (!path.starts_with("status.")) copy.fields.set(path, value);
  }
  return copy;
}

ApiServer::ApiServer(Store store, std::unique_ptr<RecordDecoder> decoder, Time now)
    : store(std::move(store)), decoder(std::move(decoder)), now(now) {
  for (StoreListener* listener :
       std::initializer_list<StoreListener*>{&index, &outage_watch, &admission, &quotas, &unmodelled_limits, &budgets})
    this->store.add_listener(listener);
}

ObjectId ApiServer::owner_of(const Record& record) {
  if (const Pod* pod = record.pod()) {
    const ControllerRef& controller = pod->shape->controller;
    return controller.kind.empty() ? kNoObject : store.id_for(kind_of(controller), pod->ns(), controller.name);
  }
  const auto* set = record.as<Workload>();
  if (set == nullptr || set->type != Workload::Type::kReplicaSet || set->controller.kind.empty()) return kNoObject;
  return store.id_for(kind_of(set->controller), set->ns, set->controller.name);
}

void ApiServer::start(const std::function<std::string(ObjectId)>& place_of) {
  const ObjectId count = store.size();
  std::vector<ObjectId> claims;
  for (ObjectId id = 0; id < count; ++id) {
    const Record& record = store[id];
    if (record.is_draft) continue;
    store.announce(id, owner_of(record));
    if (record.as<ClaimFacts>() != nullptr) claims.push_back(id);
  }
  for (const ObjectId id : claims) {
    if (store[id].as<ClaimFacts>()->takes_default_class) store.set(id, with_default_storage_class(store[id]));
  }
  for (ObjectId id = 0; id < count; ++id) {
    const Record& record = store[id];
    if (record.exists() && record.pod() == nullptr && record.node() == nullptr && is_from_manifest(record))
      unmodelled_limits.note_creation(record);
  }
  // Bound pods exist already, so they use their quota before any other pod asks for some.
  for (const bool is_bound : {true, false}) {
    if (!is_bound) admission.detect_plugins(store, index);
    for (ObjectId id = 0; id < count; ++id) {
      if (store[id].is_draft && store[id].pod()->node_name.empty() != is_bound)
        admit_draft(id, store[id], false, place_of);
    }
  }
}

// The draft's pod has not been shared with anyone, so it is changed in place.
void ApiServer::admit_draft(ObjectId id, Record draft, bool is_applied,
                            const std::function<std::string(ObjectId)>& place_of) {
  const auto pod = std::const_pointer_cast<Pod>(std::get<PodPtr>(draft.object));
  Admission::Admitted admitted;
  try {
    admitted = admission.admit(pod->shape, std::static_pointer_cast<const PodFacts>(draft.details));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: Pod {}: {}", place_of(id), pod->key(), error.what()));
  }
  pod->shape = std::move(admitted.shape);
  const bool is_new = (is_applied || pod->node_name.empty()) && !admitted.facts->is_stored;
  draft = {PodPtr(pod), std::move(admitted.facts), owner_of(draft)};
  if (facts_of(draft).is_stored) return store.set(id, std::move(draft));
  std::string refusal = is_new ? std::move(admitted.refusal) : "";
  if (refusal.empty()) refusal = store_pod(id, *pod, std::move(draft), is_new);
  if (refusal.empty()) return;
  if (store[id].is_draft) store.erase(id);
  history.refusals[id] = {"Pod/" + pod->key(), 1, std::move(refusal)};
}

void ApiServer::apply_pod(ObjectId id, const Edit& edit) {
  const Pod& applied = *edit.record.pod();
  if (!store[id].exists()) {
    auto pod = std::make_shared<Pod>(applied);
    pod->uid = fmt::format("{}#{}", made_up_uid("Pod", pod->key()), store.version());
    pod->created = now;
    return admit_draft(id, {PodPtr(std::move(pod)), edit.record.details}, true,
                       [&](ObjectId /*id*/) { return edit.place; });
  }
  // The spec of a pod cannot be changed.
  history.notices.add("Pod/" + applied.key(), "it exists, so only its labels, annotations and gates are applied");
  edit_pod(id, [&](Pod& pod) {
    PodShape shape = *pod.shape;
    shape.labels = applied.labels();
    pod.shape = decoder->shapes().intern(std::move(shape));
    pod.annotations = applied.annotations;
    pod.scheduling_gates = applied.scheduling_gates;
  });
}

void ApiServer::apply(const Edit& edit) {
  const ObjectId id = store.id_for(edit.kind, edit.ns, edit.name);
  if (edit.record.pod() != nullptr) return apply_pod(id, edit);
  const Record& before = store[id];
  Record record = edit.record;
  record.owner = owner_of(record);
  if (const auto* present = before.as<Workload>()) {
    auto workload = std::make_shared<Workload>(*record.as<Workload>());
    const Fingerprint& applied = record.as<Workload>()->pod_template->fingerprint;
    inherit(*workload, *present);
    const Fingerprint& stored = present->pod_template->fingerprint;
    if (workload->pod_template == present->pod_template && stored.digest().empty() && applied.whole != stored.whole) {
      history.unmodelled.add(workload->title(),
                             "its template is taken to be unchanged, but this dump has nothing to compare commands and "
                             "environment values with; make a new one");
    }
    if (present->has_revisions() && workload->pod_template != present->pod_template)
      unmodelled_limits.note_creation(edit.ns, "ControllerRevision");
    record.details = std::move(workload);
  }
  if (const auto* claim = record.as<ClaimFacts>()) {
    // What the binder has done to a claim is not in the input's copy, and a claim's spec cannot be changed.
    if (before.exists()) return;
    if (claim->takes_default_class) record = with_default_storage_class(std::move(record));
    if (std::string refusal = quotas.refusal_of(record); !refusal.empty())
      return history.notices.add(record.details->title(), "it is not created: " + refusal);
  }
  if (!before.exists()) unmodelled_limits.note_creation(record);
  store.set(id, std::move(record));
}

std::string ApiServer::create_pod(Pod pod, Ptr<PodFacts> facts, ObjectId owner) {
  Created& so_far = created_[owner];
  so_far.most_at_once = std::max<std::int64_t>(so_far.most_at_once, std::ssize(index.owned_by(owner).pods));
  if (so_far.pods > kMaxReplacements * (so_far.most_at_once + 1))
    return "its pods are removed as fast as they are created";
  const ObjectId unused = store.size();
  const ObjectId id = store.id_for("Pod", pod.ns(), pod.name);
  pod.uid = made_up_uid("Pod", pod.key());
  if (id != unused) pod.uid += fmt::format("#{}", store.version());
  pod.created = now;
  const auto created = std::make_shared<Pod>(std::move(pod));
  std::string refusal = store_pod(id, *created, {PodPtr(created), std::move(facts), owner}, true);
  created_[owner].pods += refusal.empty() ? 1 : 0;
  return refusal;
}

// No scheduler judges a pod that names its node, but the kubelet fails one that does not fit.
std::string ApiServer::kubelet_refusal_of(const Pod& pod) {
  const Node* node = store.get("Node", "", pod.node_name).node();
  if (node == nullptr) return "";
  const PodShape& shape = *pod.shape;
  std::string fault;
  Resources used;
  for (const ObjectId id : index.pods_on(pod.node_name)) {
    used += store[id].pod()->requests();
    if (ports_clash(shape.host_ports, store[id].pod()->shape->host_ports)) fault = "a host port is in use";
  }
  pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
    // A kubelet leaves an extended resource that its node lacks to whatever manages it.
    const std::int64_t room = node->allocatable.get(name);
    if (Millis{used.get(name)} + amount > room && (room != 0 || name.find('/') == std::string_view::npos))
      fault = fmt::format("Insufficient {}", name);
  });
  for (const Taint& taint : node->taints) {
    if (taint.effect == TaintEffect::kNoExecute && !tolerates(shape.tolerations, taint))
      fault = "it does not tolerate the taint " + taint.key;
  }
  if (!selects_node(shape.node_selector, shape.node_affinity.required, *node))
    fault = "its node selector or affinity does not match";
  return fault.empty() ? "" : fmt::format("it names node {}, whose kubelet would refuse it: {}", node->name, fault);
}

// `pod` is the record's.
std::string ApiServer::store_pod(ObjectId id, Pod& pod, Record record, bool is_new) {
  if (std::string refusal = is_new ? quotas.refusal_of(record) : ""; !refusal.empty()) return refusal;
  if (is_new && !pod.node_name.empty()) {
    if (std::string refusal = kubelet_refusal_of(pod); !refusal.empty()) return refusal;
    start_on_node(pod, record);
  }
  if (admit_for_plugins) admit_for_plugins(pod);
  for (const ClaimTemplate& pattern : facts_of(record).ephemeral_claims) {
    const std::string refusal = create_claim(pattern, pod.ns(), pod.name + '-' + pattern.name, &pod);
    if (!refusal.empty()) history.notices.add(workload_title(store, pod), "a claim is not created: " + refusal);
  }
  store.set(id, std::move(record));
  return "";
}

std::string ApiServer::create_claim(const ClaimTemplate& pattern, const std::string& ns, const std::string& name,
                                    const Pod* owner) {
  const KindSpec* kind = decoder->find_kind("v1", "PersistentVolumeClaim");
  const ObjectId id = store.find("PersistentVolumeClaim", ns, name);
  if (kind == nullptr || store[id].exists()) return "";
  nlohmann::json claim = nlohmann::json::parse(pattern.json);
  nlohmann::json identity = {{"name", name}, {"namespace", ns}, {"uid", nullptr}, {"creationTimestamp", nullptr}};
  identity["annotations"][std::string(kFromTemplateAnnotation)] = "true";
  if (owner != nullptr)
    identity["ownerReferences"] = {{{"kind", "Pod"}, {"name", owner->name}, {"uid", owner->uid}, {"controller", true}}};
  claim.merge_patch({{"metadata", identity}, {"status", nullptr}});
  Record record = decode_json(*kind, claim.dump());
  if (record.as<ClaimFacts>()->takes_default_class) record = with_default_storage_class(std::move(record));
  if (id != kNoObject) unshared_meta(record.object).uid += fmt::format("#{}", store.version());
  unmodelled_limits.note_creation(record);
  std::string refusal = quotas.refusal_of(record);
  if (refusal.empty()) store.set(store.id_for(kind->name, ns, name), std::move(record));
  return refusal;
}

Record ApiServer::with_default_storage_class(Record claim) {
  const std::string storage_class = admission.default_storage_class();
  if (storage_class.empty()) return claim;
  nlohmann::json object = nlohmann::json::parse(claim.details->json);
  object["spec"]["storageClassName"] = storage_class;
  return decode_json(*decoder->find_kind("v1", "PersistentVolumeClaim"), object.dump());
}

Record ApiServer::decode_json(const KindSpec& kind, const std::string& json) {
  return decoder->decode(kind, Field(parse_json(parser_, json)));
}

void ApiServer::edit_pod(ObjectId id, const std::function<void(Pod&)>& edit) {
  Record record = store[id];
  auto pod = std::make_shared<Pod>(*record.pod());
  edit(*pod);
  pod->resource_version = next_resource_version();
  record.object = PodPtr(std::move(pod));
  store.set(id, std::move(record));
}

void ApiServer::edit_node(ObjectId id, const std::function<void(Node&)>& edit) {
  Record record = store[id];
  auto node = std::make_shared<Node>(*record.node());
  edit(*node);
  if (*node == *record.node()) return;
  record.object = NodePtr(std::move(node));
  store.set(id, std::move(record));
}

void ApiServer::delete_pod(ObjectId id) {
  const Record removed = store[id];
  store.erase(id);
  for (const ClaimTemplate& pattern : facts_of(removed).ephemeral_claims) {
    const Pod& pod = *removed.pod();
    const ObjectId claim = store.find("PersistentVolumeClaim", pod.ns(), pod.name + '-' + pattern.name);
    if (store[claim].exists()) store.erase(claim);
  }
}

void ApiServer::remove_pod(ObjectId id, RemovalCause cause, bool lingers, const PodPtr& preemptor) {
  const Record removed = store[id];
  const PodPtr pod = std::get<PodPtr>(removed.object);
  if (lingers) {
    edit_pod(id, [](Pod& each) {
      each.terminating = true;
      each.ready = false;
    });
  } else {
    delete_pod(id);
  }
  if (pod->terminating && cause != RemovalCause::kPreemption) return;
  history.removals.push_back({pod, cause, preemptor});
  if (pod->terminating) return;
  store[removed.owner].as<Workload>() != nullptr ? count_against_retries(removed, cause)
                                                 : replace_without_controller(removed, cause);
}

// A Job counts a pod that is taken from it as failed. Past its limit it ends its other pods, and creates no more.
void ApiServer::count_against_retries(const Record& removed, RemovalCause cause) {
  Record record = store[removed.owner];
  const std::optional<std::int64_t> retries = record.as<Workload>()->retries;
  if (!retries || *retries < 0 || cause == RemovalCause::kController) return;
  auto job = std::make_shared<Workload>(*record.as<Workload>());
  job->retries = *retries - 1;
  if (*retries == 0) {
    job->replicas = 0;
    const PodPtr& pod = std::get<PodPtr>(removed.object);
    history.outages.push_back({removed.owner, pod});
    history.losses.push_back(
        {pod, fmt::format("{}, and {} may not retry", describe_removal(*pod, cause), job->title())});
  }
  record.details = std::move(job);
  store.set(removed.owner, std::move(record));
}

// To leave the pod out would understate the room that is needed, so a controller that is not known is taken to
// create the same pod again.
void ApiServer::replace_without_controller(const Record& removed, RemovalCause cause) {
  const Pod& pod = *removed.pod();
  const ControllerRef& controller = pod.shape->controller;
  if (controller.kind.empty())
    return history.losses.push_back(
        {std::get<PodPtr>(removed.object), "has no controller, and " + describe_removal(pod, cause)});
  if (belongs_to_its_node(pod) && cause != RemovalCause::kPreemption) return;
  const std::string title = workload_title(store, pod);
  const bool is_known_kind = std::ranges::any_of(std::array{"apps/v1", "batch/v1", "v1"}, [&](const char* version) {
    return workload_type(version, kind_of(controller)).has_value();
  });
  history.unmodelled.add("Pod/" + pod.key(),
                         fmt::format("its controller, {}, is {}; a copy of the pod is taken to replace it", title,
                                     is_known_kind ? "not in the input" : "of a kind that Berth does not model"));
  Pod copy = unscheduled_copy(pod);
  if (controller.kind != "StatefulSet" || store.get("Pod", pod.ns(), pod.name).exists())
    copy.name = store.unused_name("Pod", pod.ns(), pod.name);
  if (belongs_to_its_node(pod)) {
    PodShape shape = *pod.shape;
    shape.node_affinity.required = only_node(pod.node_name);
    copy.shape = decoder->shapes().intern(std::move(shape));
  }
  create_copy(std::move(copy), removed, title);
}

void ApiServer::copy_pod_to(ObjectId original, const std::string& node_name) {
  const Record& record = store[original];
  const Pod& pod = *record.pod();
  const std::string title = workload_title(store, pod);
  if (pod.shape->controller.kind != "Node")
    history.unmodelled.add(title,
                           "it is not in the input, so each new node is given a copy of its pod on " + pod.node_name);
  Pod copy = unscheduled_copy(pod);
  copy.name += '-' + node_name;
  copy.node_name = node_name;
  PodShape shape = *pod.shape;
  shape.node_selector = {};
  shape.node_affinity.required = only_node(node_name);
  copy.shape = decoder->shapes().intern(std::move(shape));
  create_copy(std::move(copy), record, title);
}

// A refusal counts against the original's owner, which `title` names.
void ApiServer::create_copy(Pod copy, const Record& original, const std::string& title) {
  std::string refusal = create_pod(std::move(copy), facts_for_copy(original), original.owner);
  if (!refusal.empty())
    history.refusals[original.owner] = {title, history.refusals[original.owner].pods + 1, std::move(refusal)};
}

// Above any version that a real server has given, so that the two never meet.
std::string ApiServer::next_resource_version() { return std::to_string(100'000'000'000'000 + store.version()); }

ObjectId ApiServer::find_pod(const Pod& pod) const {
  const ObjectId id = store.find("Pod", pod.ns(), pod.name);
  const Pod* stored = store[id].pod();
  return stored != nullptr && (stored == &pod || stored->uid == pod.uid) ? id : kNoObject;
}

ObjectId ApiServer::find(const Object& object) const {
  if (const Pod* pod = object_as<Pod>(&object)) return find_pod(*pod);
  if (const Node* node = object_as<Node>(&object)) return store.find("Node", "", node->name);
  const KindInfo* kind = decoder->schema().find(type_of(object));
  const Meta& meta = std::get<AnyObject>(object).meta();
  return kind != nullptr ? store.find(qualified_kind(kind->api_version, kind->name), meta.ns, meta.name) : kNoObject;
}

}  // namespace berth::simulation
