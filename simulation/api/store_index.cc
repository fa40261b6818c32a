#include "simulation/api/store_index.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth::simulation {
namespace {

void set_membership(ObjectIds& ids, ObjectId id, bool was_member, bool is_member) {
  if (is_member && !was_member) ids.insert(ids.end(), id);
  if (was_member && !is_member) ids.erase(id);
}

const std::string* node_holding(const Record& record) {
  const Pod* pod = record.pod();
  return pod != nullptr && !record.is_draft && !pod->finished && !pod->node_name.empty() ? &pod->node_name : nullptr;
}

bool is_terminating(const Record& record) {
  return record.pod() != nullptr && record.pod()->terminating && !record.pod()->finished && record.owner != kNoObject;
}

}  // namespace

void StoreIndex::on_change(ObjectId id, const Record& before, const Record& after) {
  if (before.pod() != nullptr || after.pod() != nullptr) return pod_changed(id, before, after);
  if (before.node() != nullptr || after.node() != nullptr) {
    set_membership(down_nodes_, id, down_nodes_.contains(id), after.exists() && !outage_of(after).empty());
    return set_membership(nodes_, id, before.exists(), after.exists());
  }
  set_membership(workloads_, id, before.as<Workload>() != nullptr, after.as<Workload>() != nullptr);
  if (before.owner != kNoObject) owned_[before.owner].replica_sets.erase(id);
  if (after.owner != kNoObject) owned_[after.owner].replica_sets.insert(id);
}

void StoreIndex::pod_changed(ObjectId id, const Record& before, const Record& after) {
  const bool was_active = is_active(before.pod());
  const bool stays_active = is_active(after.pod());
  set_membership(pending_, id, is_pending(before), is_pending(after));
  const bool keeps_owner = was_active && stays_active && before.owner == after.owner;
  if (was_active && before.owner != kNoObject) {
    Owned& owned = owned_[before.owner];
    if (!keeps_owner) owned.pods.erase(id);
    owned.ready -= before.pod()->ready ? 1 : 0;
  }
  if (stays_active && after.owner != kNoObject) {
    Owned& owned = owned_[after.owner];
    if (!keeps_owner) owned.pods.insert(owned.pods.end(), id);
    owned.ready += after.pod()->ready ? 1 : 0;
  }
  if (is_terminating(before)) --owned_[before.owner].terminating;
  if (is_terminating(after)) ++owned_[after.owner].terminating;
  if (!knows_nodes_of_pods_) return;
  if (const std::string* node = node_holding(before)) std::erase(pods_by_node_[*node], id);
  if (const std::string* node = node_holding(after)) pods_by_node_[*node].push_back(id);
}

const StoreIndex::Owned& StoreIndex::owned_by(ObjectId owner) const {
  const auto found = owned_.find(owner);
  return found != owned_.end() ? found->second : nothing_;
}

std::int64_t StoreIndex::ready_pods_of(ObjectId workload) const {
  const Owned& owned = owned_by(workload);
  std::int64_t ready = owned.ready;
  for (const ObjectId set : owned.replica_sets) ready += owned_by(set).ready;
  return ready;
}

std::vector<ObjectId> StoreIndex::pods_on(const std::string& node_name) {
  if (!std::exchange(knows_nodes_of_pods_, true)) {
    for (ObjectId id = 0; id < store_.size(); ++id) {
      if (const std::string* node = node_holding(store_[id])) pods_by_node_[*node].push_back(id);
    }
  }
  std::vector<ObjectId> pods = pods_by_node_[node_name];
  std::ranges::sort(pods);
  return pods;
}

ObjectId top_workload(const Store& store, ObjectId workload) {
  const ObjectId above = store[workload].owner;
  return store[above].as<Workload>() != nullptr ? above : workload;
}

std::string workload_title(const Store& store, const Pod& pod) {
  const ControllerRef& controller = pod.shape->controller;
  if (controller.kind.empty()) return "Pod/" + pod.key();
  const std::string kind = kind_of(controller);
  const auto* top = store[top_workload(store, store.find(kind, pod.ns(), controller.name))].as<Workload>();
  return top != nullptr ? top->title() : fmt::format("{}/{}/{}", kind, pod.ns(), controller.name);
}

std::string kind_of(const ControllerRef& controller) { return qualified_kind(controller.api_version, controller.kind); }

}  // namespace berth::simulation
