#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <simdjson.h>

#include <optional>
#include <string>
#include <string_view>

#include "framework/plugin/schema.h"
#include "kube/client/object_cache.h"
#include "kube/manifest/object_decoder.h"
#include "kube/manifest/wire_types.h"

namespace berth {

// Throws InputError if the metadata has no numeric resourceVersion.
ResourceVersion version_in(const Field& metadata);

// Turns the items of one kind's lists, and the bytes of its watches, into sightings. An object that cannot be decoded
// is logged, and fails neither. Not thread-safe.
class KindDecoder {
 public:
  using OnEvent = absl::FunctionRef<void(const Sighting&)>;
  using OnBookmark = absl::FunctionRef<void(ResourceVersion)>;

  // `schema` and `kind` must outlive it.
  KindDecoder(const Schema& schema, const KindInfo& kind)
      : kind_(kind), list_type_(wire_list_type(schema, kind)), decoder_(schema) {}

  // Null unless the kind can be read as protobuf.
  [[nodiscard]] const WireMember* list_type() const { return list_type_; }

  // The sighting is valid while `object`'s parser or bytes are unchanged. Throws InputError for an object without a
  // version.
  [[nodiscard]] Sighting sighting_of(const Field& object, bool deleted = false);

  void begin_watch() { unfinished_event_.clear(); }
  // Takes pieces of any size. A failure ends the watch, and kOutOfRange means that only a new list can go on.
  absl::Status add_watch_bytes(std::string_view bytes, OnEvent on_event, OnBookmark on_bookmark);

 private:
  [[nodiscard]] bool is_frame(std::string_view bytes) const;
  [[nodiscard]] std::size_t length_of_event(std::string_view bytes, std::size_t known_before) const;
  absl::Status add_event(std::string_view bytes, OnEvent on_event, OnBookmark on_bookmark);
  [[nodiscard]] std::optional<Object> decode(const Field& object);

  const KindInfo& kind_;
  const WireMember* list_type_;
  ObjectDecoder decoder_;
  simdjson::dom::parser parser_;
  std::string unfinished_event_;
};

}  // namespace berth
