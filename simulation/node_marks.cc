#include "simulation/node_marks.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace berth::simulation {
namespace {

constexpr std::string_view kSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict";
constexpr std::string_view kScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

std::string annotation_of(const Labels& annotations, std::string_view key) {
  const std::string* value = annotations.find(key);
  return value != nullptr ? *value : "";
}

// The annotation that forbids an autoscaler to take a node or a pod away, or nothing.
std::string_view mark_among(const Labels& annotations) {
  if (annotation_of(annotations, kSafeToEvict) == "false") return kSafeToEvict;
  if (annotation_of(annotations, kScaleDownDisabled) == "true") return kScaleDownDisabled;
  for (const std::string_view key : {"karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"}) {
    if (annotations.contains(key) && annotation_of(annotations, key) != "false") return key;
  }
  return "";
}

std::string what_pins(const Pod& pod) {
  if (const std::string_view mark = mark_among(pod.annotations); !mark.empty())
    return fmt::format("pod {} has the annotation {}", pod.key(), mark);
  if (annotation_of(pod.annotations, kSafeToEvict) == "true") return "";
  const std::vector<std::string> expendable =
      absl::StrSplit(annotation_of(pod.annotations, std::string(kSafeToEvict) + "-local-volumes"), ',');
  for (const std::string& volume : pod.shape->local_volumes) {
    if (std::ranges::count(expendable, volume) == 0)
      return fmt::format("pod {} keeps data on the node, in volume {}", pod.key(), volume);
  }
  return "";
}

}  // namespace

NodeMarks::NodeMarks(World& world) : world_(world) {
  simdjson::dom::parser parser;
  for (ObjectId id = 0; id < world.store().size(); ++id) {
    const Details* volume = world.store()[id].details.get();
    if (volume == nullptr || volume->kind != "PersistentVolume" || volume->json.empty()) continue;
    const Field object(parse_json(parser, volume->json));
    const Field spec = object["spec"];
    if (!spec["claimRef"].present()) continue;
    spec["nodeAffinity"]["required"]["nodeSelectorTerms"].for_each([&](const Field& term) {
      term["matchExpressions"].for_each([&](const Field& each) {
        const std::vector<std::string> values = each["values"].texts();
        if (each["operator"].view() == "In" && values.size() == 1) local_volumes_.emplace(values.front(), volume->name);
      });
    });
  }
}

std::string NodeMarks::what_keeps(ObjectId node) const {
  const Store& store = world_.store();
  const Node& own = *store[node].node();
  if (own.labels.contains("node-role.kubernetes.io/control-plane") ||
      own.labels.contains("node-role.kubernetes.io/master"))
    return "it is part of the control plane";
  if (const std::string_view mark = mark_among(own.annotations); !mark.empty())
    return fmt::format("it has the annotation {}", mark);
  const std::string* hostname = own.labels.find(kHostnameLabel);
  if (const auto volume = local_volumes_.find(hostname != nullptr ? *hostname : own.name);
      volume != local_volumes_.end())
    return "it holds the data of PersistentVolume " + volume->second;
  for (const ObjectId id : world_.pods_on(own.name)) {
    const Pod* pod = store[id].pod();
    if (!is_active(pod) || is_tied_to_node(*pod)) continue;
    if (std::string pin = what_pins(*pod); !pin.empty()) return pin;
  }
  return "";
}

}  // namespace berth::simulation
