#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/model/labels.h"
#include "framework/model/resources.h"

namespace berth {

enum class TaintEffect : std::uint8_t { kAny, kNoSchedule, kPreferNoSchedule, kNoExecute };

struct Taint {
  std::string key;
  std::string value;
  TaintEffect effect = TaintEffect::kNoSchedule;

  bool operator==(const Taint&) const = default;
};

// One entry for each name of an image.
struct NodeImage {
  std::string name;
  std::int64_t size_bytes = 0;

  bool operator==(const NodeImage&) const = default;
};

// One version of a node, immutable once shared. It has nothing that a heartbeat changes, so a heartbeat is no event.
struct Node {
  std::string name;
  std::string uid;
  Labels labels;
  Labels annotations;
  Resources allocatable;
  std::vector<Taint> taints;
  std::vector<NodeImage> images;
  bool unschedulable = false;
  std::string json;  // The whole object, kept only when an extender needs it.
  Labels fields;     // JSON text by path, for the fields that plugins asked for with Registry::read_node_field.

  bool operator==(const Node&) const = default;
};

using NodePtr = std::shared_ptr<const Node>;

}  // namespace berth
