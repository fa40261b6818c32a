// How the simulated API server applies the writes of the scheduler and its plugins.
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "framework/json/selectors.h"
#include "framework/support/check.h"
#include "framework/support/input_error.h"
#include "simulation/api/api_server.h"
#include "simulation/input/strategic_merge.h"

namespace berth::simulation {
namespace {

using Verb = ApiWrite::Verb;

absl::Status check_preconditions(const ApiWrite& write, const Record& record) {
  const auto check = [&](const std::string& uid, const std::string& version) {
    const bool holds = (write.uid.empty() || write.uid == uid) &&
                       (write.resource_version.empty() || write.resource_version == version);
    return holds ? absl::OkStatus() : absl::AbortedError("the object has been modified");
  };
  if (const Pod* pod = record.pod()) return check(pod->uid, pod->resource_version);
  if (const Node* node = record.node()) return check(node->uid, write.resource_version);
  if (!record.is_for_scheduler()) return absl::OkStatus();
  const Meta& meta = std::get<AnyObject>(record.object).meta();
  return check(meta.uid, meta.resource_version);
}

void patch_labels(const Field& patch, Labels& labels) {
  patch.for_each_member([&](std::string_view key, const Field& value) {
    value.present() ? labels.set(key, value.view()) : labels.erase(key);
  });
}

bool has_member(const Field& object, std::string_view key) {
  return object.present() && object.raw().at_key(key).error() == simdjson::SUCCESS;
}

bool has_only(const Field& object, std::initializer_list<std::string_view> keys) {
  bool is_known = true;
  object.for_each_member([&](std::string_view key, const Field&) { is_known &= std::ranges::count(keys, key) != 0; });
  return is_known;
}

// The object after a write that is not a creation.
nlohmann::json written_object(nlohmann::json object, const ApiWrite& write, Time now) {
  if (write.verb == Verb::kDelete) {
    if (!object["metadata"].contains("deletionTimestamp")) object["metadata"]["deletionTimestamp"] = format_time(now);
    return object;
  }
  nlohmann::json body = nlohmann::json::parse(write.body);
  if (write.target.subresource == "status") {
    body = body.contains("status") ? nlohmann::json{{"status", body["status"]}} : nlohmann::json::object();
    if (write.verb == Verb::kUpdate) object.erase("status");
  } else if (write.verb == Verb::kUpdate) {
    return body;
  }
  merge_applied(object, body, nullptr, write.verb == Verb::kStrategicPatch);
  return object;
}

}  // namespace

absl::Status ApiServer::write(const Write& request) {
  if (const auto* binding = std::get_if<BindPod>(&request)) return bind(*binding);
  if (const auto* generic = std::get_if<ApiWrite>(&request)) return write(*generic);
  if (const auto* preemption = std::get_if<EvictPod>(&request)) {
    const ObjectId id = find_pod(*preemption->victim);
    if (id == kNoObject) return absl::NotFoundError("the pod is gone");
    // The victim's own Binding may still be on its way.
    if (store[id].pod()->node_name.empty()) edit_pod(id, [&](Pod& pod) { pod.node_name = preemption->node; });
    remove_pod(id, RemovalCause::kPreemption, false, preemption->preemptor);
  } else if (const auto* annotation = std::get_if<AnnotatePod>(&request)) {
    const ObjectId id = find_pod(*annotation->pod);
    if (id == kNoObject) return absl::NotFoundError("the pod is gone");
    edit_pod(id, [&](Pod& pod) {
      for (const auto& [key, value] : annotation->set) pod.annotations.set(key, value);
      for (const std::string& key : annotation->remove) pod.annotations.erase(key);
    });
  }
  // Conditions and events change nothing that is read here.
  return absl::OkStatus();
}

absl::Status ApiServer::bind(const BindPod& binding) {
  const ObjectId id = find_pod(*binding.pod);
  if (id == kNoObject) return absl::NotFoundError("the pod is gone");
  const Record& stored = store[id];
  if (!stored.pod()->node_name.empty()) return absl::AbortedError("the pod is bound already");
  auto pod = std::make_shared<Pod>(*stored.pod());
  pod->node_name = binding.node;
  for (const auto& [key, value] : binding.annotations) pod->annotations.set(key, value);
  history.placements.push_back({id, pod});
  Record record{PodPtr(pod), stored.details, stored.owner};
  start_on_node(*pod, record);
  store.set(id, std::move(record));
  return absl::OkStatus();
}

// `pod` is the record's. Nobody waits for the daemon of a node that is down, so that is not pending.
void ApiServer::start_on_node(Pod& pod, Record& record) const {
  pod.ready = !index.is_down(pod.node_name);
  record.is_stranded = !pod.ready && !belongs_to_its_node(pod);
}

absl::Status ApiServer::evict(const Pod& pod, const PodPtr& claimant) {
  const ObjectId id = find_pod(pod);
  if (id == kNoObject) return absl::NotFoundError("the pod is gone");
  if (const BudgetSpec* budget = budgets.blocker_of(*store[id].pod()))
    return absl::UnavailableError("the eviction would violate the disruption budget " + budget->name);
  remove_pod(id, claimant ? RemovalCause::kPreemption : RemovalCause::kEviction, false, claimant);
  return absl::OkStatus();
}

absl::Status ApiServer::write(const ApiWrite& write) try {
  const WriteTarget& target = write.target;
  const KindSpec* kind = decoder->find_resource(target.api_version, target.resource);
  // No decision depends on a kind that nothing reads.
  return kind != nullptr ? write_object(*kind, write) : absl::OkStatus();
} catch (const InputError& error) {
  return absl::InvalidArgumentError(error.what());
} catch (const nlohmann::json::exception& error) {
  return absl::InvalidArgumentError(error.what());
}

absl::Status ApiServer::write_object(const KindSpec& kind, const ApiWrite& write) {
  const WriteTarget& target = write.target;
  const std::string kind_name = qualified_kind(kind.api_version, kind.name);
  const std::string title = kind_name + '/' + (target.ns.empty() ? "" : target.ns + '/') + target.name;
  const ObjectId id = store.find(kind_name, target.ns, target.name);
  const Record& before = store[id];
  if (write.verb == Verb::kCreate && target.subresource.empty()) {
    if (before.exists()) return absl::AbortedError(title + " already exists");
    nlohmann::json object = nlohmann::json::parse(write.body);
    object.merge_patch({{"metadata", {{"name", target.name}, {"namespace", target.ns}}}});
    Record record = decode_json(kind, object.dump());
    if (record.object.index() > 1) {
      Meta& meta = unshared_meta(record.object);
      meta.uid += id != kNoObject ? fmt::format("#{}", store.version()) : "";
      meta.resource_version = next_resource_version();
      meta.created = now;
    }
    apply({kind_name, target.ns, target.name, std::move(record)});
    return absl::OkStatus();
  }
  if (!before.exists()) return absl::NotFoundError(title + " not found");
  if (absl::Status met = check_preconditions(write, before); !met.ok()) return met;
  if (before.pod() != nullptr && target.subresource == "eviction") return evict(*before.pod());
  if (!target.subresource.empty() && target.subresource != "status")
    return refuse_as_unmodelled(title, "a write to its subresource " + target.subresource);
  if (before.pod() != nullptr || before.node() != nullptr) return write_pod_or_node(id, write);
  if (before.details->json.empty() || write.edit_protobuf) return refuse_as_unmodelled(title, "a write to it");

  nlohmann::json stored = nlohmann::json::parse(before.details->json);
  nlohmann::json object = written_object(stored, write, now);
  if (object == stored) return absl::OkStatus();
  if (object["metadata"].contains("deletionTimestamp") &&
      object["metadata"].value("finalizers", nlohmann::json()).empty()) {
    store.erase(id);
    return absl::OkStatus();
  }
  Record record = decode_json(kind, object.dump());
  if (record.is_for_scheduler()) {
    const Meta& former = std::get<AnyObject>(before.object).meta();
    Meta& meta = unshared_meta(record.object);
    meta.uid = former.uid;
    meta.created = former.created;
    meta.generation = former.generation + (object["spec"] != stored["spec"] ? 1 : 0);
    meta.resource_version = next_resource_version();
  }
  store.set(id, std::move(record));
  return absl::OkStatus();
}

// Their JSON is not kept, so only the fields that a plugin could reasonably change are patched.
absl::Status ApiServer::write_pod_or_node(ObjectId id, const ApiWrite& write) {
  const bool is_pod = store[id].pod() != nullptr;
  const std::string title = is_pod ? "Pod/" + store[id].pod()->key() : "Node/" + write.target.name;
  if (write.verb == Verb::kDelete) {
    is_pod ? remove_pod(id, RemovalCause::kEviction) : store.erase(id);
    return absl::OkStatus();
  }
  const Field patch(parse_json(parser_, write.body));
  const Field metadata = patch["metadata"];
  const Field spec = patch["spec"];
  if (write.verb == Verb::kUpdate || !has_only(spec, {"schedulingGates", "taints", "unschedulable"}))
    return refuse_as_unmodelled(title, "a write to its spec");
  if (is_pod) {
    edit_pod(id, [&](Pod& pod) {
      PodShape shape = *pod.shape;
      patch_labels(metadata["labels"], shape.labels);
      patch_labels(metadata["annotations"], pod.annotations);
      if (has_member(spec, "schedulingGates")) pod.scheduling_gates.clear();
      spec["schedulingGates"].for_each([&](const Field& gate) { pod.scheduling_gates.push_back(gate["name"].text()); });
      decode_extra_fields(decoder->schema(), patch, shape, pod);
      if (shape != *pod.shape) pod.shape = decoder->shapes().intern(std::move(shape));
    });
    return absl::OkStatus();
  }
  edit_node(id, [&](Node& node) {
    patch_labels(metadata["labels"], node.labels);
    patch_labels(metadata["annotations"], node.annotations);
    if (has_member(spec, "unschedulable")) node.unschedulable = spec["unschedulable"].boolean();
    if (has_member(spec, "taints")) node.taints.clear();
    spec["taints"].for_each([&](const Field& taint) {
      node.taints.push_back({taint["key"].text(), taint["value"].text(), decode_effect(taint["effect"])});
    });
  });
  return absl::OkStatus();
}

absl::Status ApiServer::refuse_as_unmodelled(const std::string& object, const std::string& what) {
  history.unmodelled.add(object, what + " by a plugin is not modelled, and was refused");
  return absl::InvalidArgumentError(what + " is not modelled");
}

void ApiServer::put(Object object) {
  if (const Pod* pod = object_as<Pod>(&object)) {
    const ObjectId id = find_pod(*pod);
    if (id != kNoObject) edit_pod(id, [&](Pod& stored) { stored = *pod; });
    return;
  }
  const KindInfo* kind = decoder->schema().find(type_of(object));
  BERTH_CHECK(kind != nullptr && !kind->is<Node>());
  Meta& meta = unshared_meta(object);
  meta.resource_version = next_resource_version();
  const std::string kind_name = qualified_kind(kind->api_version, kind->name);
  const ObjectId id = store.id_for(kind_name, meta.ns, meta.name);
  const Record& before = store[id];
  // Controllers go on with the workload or budget that they know.
  if (before.as<Workload>() != nullptr || before.as<BudgetSpec>() != nullptr)
    return store.set(id, {std::move(object), before.details, before.owner});
  auto details = std::make_shared<Details>();
  if (const auto* claim = before.as<ClaimFacts>()) details = std::make_shared<ClaimFacts>(*claim);
  details->kind = kind_name;
  details->ns = meta.ns;
  details->name = meta.name;
  details->json = std::string();
  const bool is_new = !before.exists();
  store.set(id, {std::move(object), std::move(details)});
  if (is_new) unmodelled_limits.note_creation(store[id]);
}

}  // namespace berth::simulation
