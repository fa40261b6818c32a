#include "kube/client/object_cache.h"

#include <absl/hash/hash.h>

#include <algorithm>

namespace berth {
namespace {

// A bound pod never leaves its node, except when etcd is restored to a time before its Binding.
bool has_left_its_node(const Object& before, const Object& after) {
  const Pod* pod = object_as<Pod>(&before);
  return pod != nullptr && !pod->node_name.empty() && pod->node_name != object_as<Pod>(&after)->node_name;
}

}  // namespace

ObjectCache::Known* ObjectCache::update(const Sighting& sighting, ResourceVersion list_version) {
  newest_version_ = std::max(newest_version_, sighting.version);
  const std::size_t uid_hash = absl::HashOf(sighting.uid);
  const auto found = known_.find(sighting.key);
  Known* known = found != known_.end() ? &found->second : nullptr;
  if (known != nullptr) {
    const std::uint32_t history = std::exchange(known->history, history_);
    const bool is_same = known->version == sighting.version && known->uid_hash == uid_hash && !sighting.deleted;
    const bool is_stale = history == history_ && known->version > list_version && known->version >= sighting.version;
    if (is_stale || (is_same && history > last_lost_history_)) return known;
  }
  if (sighting.deleted && deleted_during_list_) (*deleted_during_list_)[sighting.key] = sighting.version;
  std::optional<Object> decoded = sighting.deleted ? std::nullopt : sighting.decode();
  // The scheduler expects an object to move only forward, so one that went back is delivered as a new one.
  if (known != nullptr &&
      (sighting.deleted || known->uid_hash != uid_hash ||
       (decoded && (sighting.version < known->version || has_left_its_node(known->object, *decoded))))) {
    changes_.push_back({std::move(known->object), true});
    known_.erase(found);
    known = nullptr;
  }
  if (known != nullptr) known->version = sighting.version;
  if (!decoded || (known != nullptr && is_alike_ && is_alike_(known->object, *decoded))) return known;
  if (known == nullptr) {
    known = &known_.try_emplace(sighting.key, Known{*decoded, uid_hash, sighting.version, history_}).first->second;
  } else {
    known->object = *decoded;
  }
  changes_.push_back({std::move(*decoded)});
  return known;
}

void ObjectCache::begin_list() {
  ++list_;
  deleted_during_list_.emplace();
}

void ObjectCache::add_listed(const Sighting& sighting, ResourceVersion version) {
  const auto deletion = deleted_during_list_->find(sighting.key);
  if (deletion != deleted_during_list_->end() && deletion->second >= sighting.version) return;
  if (Known* known = update(sighting, version)) known->list = list_;
}

void ObjectCache::end_list(ResourceVersion version) {
  deleted_during_list_.reset();
  absl::erase_if(known_, [&](const auto& entry) {
    const Known& known = entry.second;
    const bool is_gone = known.list != list_ && (known.history != history_ || known.version <= version);
    if (is_gone) changes_.push_back({known.object, true});
    return is_gone;
  });
}

void ObjectCache::abandon_list() { deleted_during_list_.reset(); }

void ObjectCache::distrust_versions(bool went_back) {
  if (went_back) last_lost_history_ = history_;
  ++history_;
  newest_version_ = 0;
}

void ObjectCache::clear() {
  for (auto& [key, known] : std::exchange(known_, {})) changes_.push_back({std::move(known.object), true});
}

PodPtr ObjectCache::settled_pod(const std::string& preferred_key) const {
  const auto if_settled = [](const Known& known) {
    PodPtr pod = object_ptr<Pod>(known.object);
    return pod && !pod->node_name.empty() && !pod->terminating ? pod : nullptr;
  };
  if (const auto preferred = known_.find(preferred_key); preferred != known_.end()) {
    if (PodPtr pod = if_settled(preferred->second)) return pod;
  }
  for (const auto& [key, known] : known_) {
    if (PodPtr pod = if_settled(known)) return pod;
  }
  return nullptr;
}

}  // namespace berth
