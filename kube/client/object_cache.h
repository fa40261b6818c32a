#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kube/manifest/object_decoder.h"

namespace berth {

// What has been seen of one kind. Turns lists and watch streams into changes. Not thread-safe.
class ObjectCache {
 public:
  // `kind` is one of `schema`, which must outlive the cache.
  ObjectCache(const Schema& schema, const KindInfo& kind) : kind_(kind), decoder_(schema) {}

  // A list is begin_list, its pages and end_list, which drops whatever they lacked.
  void begin_list() { ++list_; }
  // Returns the token of the next page, empty after the last.
  absl::StatusOr<std::string> add_page(std::string_view json);
  void end_list();

  // A watch's bytes, in pieces of any size. kOutOfRange means that a new list is needed.
  void begin_watch() { unfinished_line_.clear(); }
  absl::Status add_watch_bytes(std::string_view bytes);

  [[nodiscard]] const std::string& resource_version() const { return resource_version_; }
  [[nodiscard]] std::size_t waiting_changes() const { return changes_.size(); }
  [[nodiscard]] std::vector<Change> take_changes() { return std::exchange(changes_, {}); }

 private:
  struct Known {
    Object object;
    std::size_t uid = 0;  // Hashed, as is the next.
    std::size_t version = 0;
    std::uint64_t list = 0;
  };

  absl::Status add_event(std::string_view line);
  void update(const Field& object, bool deleted);
  std::optional<Object> decode(const Field& object, const std::string& key);

  const KindInfo& kind_;
  ObjectDecoder decoder_;
  absl::flat_hash_map<std::string, Known> known_;
  std::vector<Change> changes_;
  std::string resource_version_;
  std::string unfinished_line_;
  std::uint64_t list_ = 0;
  simdjson::dom::parser parser_;
};

}  // namespace berth
