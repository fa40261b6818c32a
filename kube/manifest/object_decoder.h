#pragma once

#include <absl/container/inlined_vector.h>

#include <string_view>

#include "framework/json/field.h"
#include "framework/model/objects.h"
#include "framework/model/shape_table.h"
#include "framework/plugin/schema.h"

namespace berth {

// Turns API objects into the scheduler's. Not thread-safe.
class ObjectDecoder {
 public:
  // `schema` must outlive the decoder.
  explicit ObjectDecoder(const Schema& schema) : schema_(schema) {}

  // Throws InputError. The object is not shared yet, so the caller may still change it.
  Object decode(const KindInfo& kind, const Field& object);
  [[nodiscard]] const Schema& schema() const { return schema_; }
  ShapeTable& shapes() { return shapes_; }

 private:
  const Schema& schema_;
  ShapeTable shapes_;
};

// The keys that lead to an ExtraField.
absl::InlinedVector<std::string_view, 4> keys_of_path(std::string_view path);
// Copies the fields that plugins have asked for from a pod or a pod template.
void decode_extra_fields(const Schema& schema, const Field& object, PodShape& shape, Pod& pod);

}  // namespace berth
