#include "plugins/moves/workloads.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <string_view>
#include <utility>

namespace berth {
namespace {

constexpr std::string_view kPodTemplateHash = "pod-template-hash";

struct Template {
  std::int64_t replicas = 0;
  bool names_node = false;
};

std::optional<Template> template_of(const Cluster& cluster, const PodShape& shape) {
  const auto read = [](const auto& set) {
    return set ? std::optional(Template{set->replicas, set->names_node}) : std::nullopt;
  };
  const ControllerRef& owner = shape.controller;
  // Other API groups have kinds of these names too.
  if (owner.api_version != "apps/v1" && owner.api_version != "v1") return std::nullopt;
  if (owner.kind == "ReplicaSet") return read(cluster.get<ReplicaSet>(shape.ns, owner.name));
  if (owner.kind == "StatefulSet") return read(cluster.get<StatefulSet>(shape.ns, owner.name));
  if (owner.kind == "ReplicationController") return read(cluster.get<ReplicationController>(shape.ns, owner.name));
  return std::nullopt;
}

std::string without_hash(const std::string& set_name) { return set_name.substr(0, set_name.rfind('-')); }

std::optional<std::int64_t> annotated_number(const ReplicaSet& set, std::string_view key) {
  const std::string* text = set.annotations.find(key);
  std::int32_t number = 0;
  return text != nullptr && absl::SimpleAtoi(*text, &number) ? std::optional<std::int64_t>(number) : std::nullopt;
}

const Revisions::Set* own_set(std::span<const Revisions::Set> sets, const PodShape& shape) {
  const auto found = std::ranges::find(sets, shape.controller.name, &Revisions::Set::name);
  return found != sets.end() ? &*found : nullptr;
}

}  // namespace

std::string workload_of(const PodShape& shape) { return shape.controller.kind + '/' + shape.controller.name; }

std::string whole_workload_of(const PodShape& shape) {
  const bool is_revision = shape.controller.kind == "ReplicaSet" && shape.labels.contains(kPodTemplateHash);
  return is_revision ? "Deployment/" + without_hash(shape.controller.name) : workload_of(shape);
}

std::optional<std::int64_t> desired_replicas(const Cluster& cluster, const PodShape& shape) {
  const std::optional<Template> found = template_of(cluster, shape);
  return found ? std::optional(found->replicas) : std::nullopt;
}

bool is_replaced_on_its_node(const Cluster& cluster, const PodShape& shape) {
  return template_of(cluster, shape).value_or(Template()).names_node;
}

// A set's revisions are named after it.
bool is_outdated_in_stateful_set(const Cluster& cluster, const PodShape& shape) {
  if (shape.controller.kind != "StatefulSet") return false;
  const auto set = cluster.get<StatefulSet>(shape.ns, shape.controller.name);
  const std::string* revision = shape.labels.find("controller-revision-hash");
  return set && !set->update_revision.empty() && revision != nullptr && revision->starts_with(set->name + '-') &&
         *revision != set->update_revision;
}

std::vector<Ptr<PersistentVolume>> bound_volumes_of(const Cluster& cluster, const Pod& pod) {
  std::vector<Ptr<PersistentVolume>> volumes;
  for (const PodVolume& mounted : pod.shape->volumes) {
    if (mounted.type == PodVolume::Type::kInline) continue;
    const std::string name = mounted.type == PodVolume::Type::kClaim ? mounted.name : pod.name + '-' + mounted.name;
    const auto claim = cluster.get<PersistentVolumeClaim>(pod.ns(), name);
    if (auto volume = claim ? cluster.get<PersistentVolume>("", claim->volume_name) : nullptr)
      volumes.push_back(std::move(volume));
  }
  return volumes;
}

bool Revisions::set_changed(const ReplicaSet* before, const ReplicaSet* after) {
  const ReplicaSet& changed = after != nullptr ? *after : *before;
  const auto entry = sets_.try_emplace(changed.ns + '/' + without_hash(changed.name)).first;
  std::vector<Set>& sets = entry->second;
  const std::string former_newest = sets.empty() ? "" : sets.back().name;
  std::erase_if(sets, [&](const Set& set) { return set.name == changed.name; });
  if (const auto whole = annotated_number(changed, kDesiredReplicasAnnotation); whole && after != nullptr) {
    sets.push_back(
        {changed.name, annotated_number(changed, kRevisionAnnotation).value_or(0), changed.replicas, *whole});
    std::ranges::sort(sets, {}, [](const Set& set) { return std::tie(set.number, set.name); });
  }
  if (sets.empty()) {
    sets_.erase(entry);
    return false;
  }
  return sets.back().name != former_newest || before == nullptr ||
         !before->annotations.contains(kDesiredReplicasAnnotation);
}

std::span<const Revisions::Set> Revisions::beside(const std::string& ns, const std::string& set_name) const {
  const auto found = sets_.find(ns + '/' + without_hash(set_name));
  return found != sets_.end() ? found->second : std::span<const Set>();
}

std::span<const Revisions::Set> Revisions::sets_of(const PodShape& shape) const {
  return shape.controller.kind == "ReplicaSet" ? beside(shape.ns, shape.controller.name) : std::span<const Set>();
}

std::optional<Revisions::Rollout> Revisions::rollout_of(const PodShape& shape) const {
  const std::span<const Set> sets = sets_of(shape);
  if (sets.empty()) return std::nullopt;
  // A pod can be seen before its set is, or before a rollback has given its set replicas and the highest number.
  const Set* own = own_set(sets, shape);
  const bool is_newest =
      own != nullptr ? own == &sets.back() || own->replicas == 0 : shape.labels.contains(kPodTemplateHash);
  return is_newest ? std::optional(Rollout{sets.back().whole_replicas, sets}) : std::nullopt;
}

bool Revisions::is_outgoing(const PodShape& shape) const {
  const std::span<const Set> sets = sets_of(shape);
  const Set* own = own_set(sets, shape);
  return own != nullptr && own->number < sets.back().number;
}

bool Revisions::is_rolling_out(const PodShape& shape) const {
  const std::span<const Set> sets = sets_of(shape);
  const Set* own = own_set(sets, shape);
  return own != nullptr && std::ranges::any_of(sets, [&](const Set& set) {
           return set.replicas != (&set == own ? set.whole_replicas : 0);
         });
}

}  // namespace berth
