#pragma once

#include "framework/json/field.h"
#include "framework/model/objects.h"
#include "framework/model/shape_table.h"

namespace berth {

// Turns API objects into the scheduler's. Not thread-safe.
class ObjectDecoder {
 public:
  // `keep_json` fills Pod::json and Node::json, for extenders.
  explicit ObjectDecoder(bool keep_json) : keep_json_(keep_json) {}

  // Throws InputError. The object is not shared yet, so the caller may still change it.
  Object decode(Kind kind, const Field& object);
  ShapeTable& shapes() { return shapes_; }

 private:
  bool keep_json_;
  ShapeTable shapes_;
};

}  // namespace berth
