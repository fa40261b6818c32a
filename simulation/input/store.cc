#include "simulation/input/store.h"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include "framework/support/check.h"
#include "framework/support/text_hash.h"

namespace berth::simulation {
namespace {

std::size_t hash_of_name(std::string_view kind, std::string_view ns, std::string_view name) {
  return absl::HashOf(TextHash()(kind), TextHash()(ns), TextHash()(name));
}

}  // namespace

ObjectId Store::find(std::string_view kind, std::string_view ns, std::string_view name) const {
  const auto found = ids_.find(hash_of_name(kind, ns, name));
  return found != ids_.end() ? found->second : kNoObject;
}

std::string Store::unused_name(std::string_view kind, std::string_view ns, std::string name) const {
  while (find(kind, ns, name) != kNoObject) name += "-new";
  return name;
}

ObjectId Store::id_for(std::string_view kind, std::string_view ns, std::string_view name) {
  const auto [entry, is_new] = ids_.try_emplace(hash_of_name(kind, ns, name), size());
  if (is_new) records_.emplace_back();
  if (is_new && open_checkpoints_ != 0) new_names_.push_back(entry->first);
  return entry->second;
}

Record Store::replace(ObjectId id, Record record) {
  Record before = std::exchange(records_[id], std::move(record));
  ++version_;
  for (StoreListener* listener : listeners_) listener->on_change(id, before.is_draft ? absent_ : before, records_[id]);
  return before;
}

void Store::set(ObjectId id, Record record) {
  Record before = replace(id, std::move(record));
  if (open_checkpoints_ != 0) replaced_.emplace_back(id, std::move(before));
}

void Store::announce(ObjectId id, ObjectId owner) {
  records_[id].owner = owner;
  for (StoreListener* listener : listeners_) listener->on_change(id, absent_, records_[id]);
}

Store::Checkpoint Store::checkpoint() {
  ++open_checkpoints_;
  return {replaced_.size(), new_names_.size()};
}

void Store::roll_back(const Checkpoint& checkpoint) {
  for (; replaced_.size() > checkpoint.changes; replaced_.pop_back())
    replace(replaced_.back().first, std::move(replaced_.back().second));
  for (; new_names_.size() > checkpoint.names; new_names_.pop_back()) {
    ids_.erase(new_names_.back());
    records_.pop_back();
  }
  keep_changes();
}

void Store::keep_changes() {
  BERTH_CHECK(open_checkpoints_ != 0);
  if (--open_checkpoints_ != 0) return;
  replaced_.clear();
  new_names_.clear();
}

std::string qualified_kind(std::string_view api_version, std::string_view kind) {
  const std::string_view group = api_version.substr(0, api_version.find('/'));
  const bool is_built_in = group.find('.') == std::string_view::npos || group.ends_with(".k8s.io");
  return is_built_in ? std::string(kind) : fmt::format("{}.{}", kind, group);
}

std::string made_up_uid(std::string_view kind, std::string_view key) { return fmt::format("{}:{}", kind, key); }

}  // namespace berth::simulation
