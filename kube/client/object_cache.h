#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/model/objects.h"

namespace berth {

// A resourceVersion. Those of one kind can be compared, unless etcd was restored in between.
using ResourceVersion = std::uint64_t;

// One version of an object, as a list or a watch shows it. Valid during the call that it is passed to.
struct Sighting {
  std::string key;  // "NAMESPACE/NAME"
  std::string_view uid;
  ResourceVersion version = 0;
  bool deleted = false;
  // Called only if the version is news. Returning nothing keeps the object's last version in use.
  std::function<std::optional<Object>()> decode;
};

// What has been delivered of one kind. It merges a list with the watch that runs beside it, so that each object only
// moves forward, and turns both into changes. Not thread-safe.
class ObjectCache {
 public:
  // True if two versions differ in nothing that is read, so that the second need not be delivered.
  using IsAlike = std::function<bool(const Object& before, const Object& after)>;

  explicit ObjectCache(IsAlike is_alike) : is_alike_(std::move(is_alike)) {}

  void add_event(const Sighting& sighting) { update(sighting, 0); }

  void begin_list();
  // The list wins over whatever was seen at or before its own `version`.
  void add_listed(const Sighting& sighting, ResourceVersion version);
  // Drops the objects that the list lacked, except those that the watch has shown after the list's `version`.
  void end_list(ResourceVersion version);
  void abandon_list();

  // The versions held so far may come from another etcd history, so the next sighting of each object wins even if its
  // version is lower. With `went_back` it wins even if its version is the same.
  void distrust_versions(bool went_back);
  // Drops every object.
  void clear();

  [[nodiscard]] std::size_t size() const { return known_.size(); }
  // The highest version seen since distrust_versions().
  [[nodiscard]] ResourceVersion newest_version() const { return newest_version_; }
  // A pod that is bound and not being deleted, the one with `preferred_key` if possible. Null if there is none.
  [[nodiscard]] PodPtr settled_pod(const std::string& preferred_key) const;
  [[nodiscard]] std::size_t waiting_changes() const { return changes_.size(); }
  [[nodiscard]] std::vector<Change> take_changes() { return std::exchange(changes_, {}); }

 private:
  struct Known {
    Object object;
    std::size_t uid_hash = 0;
    ResourceVersion version = 0;
    std::uint32_t history = 0;  // The value of history_ when it was last seen.
    std::uint32_t list = 0;     // The last list that had it.
  };

  // Returns the object's entry, or null if it has none.
  Known* update(const Sighting& sighting, ResourceVersion list_version);

  IsAlike is_alike_;
  absl::flat_hash_map<std::string, Known> known_;
  // Only during a list, whose later pages still show what the watch has deleted meanwhile.
  std::optional<absl::flat_hash_map<std::string, ResourceVersion>> deleted_during_list_;
  std::vector<Change> changes_;
  ResourceVersion newest_version_ = 0;
  std::uint32_t history_ = 1;
  std::uint32_t last_lost_history_ = 0;
  std::uint32_t list_ = 0;
};

}  // namespace berth
