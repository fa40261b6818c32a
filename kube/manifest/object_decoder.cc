#include "kube/manifest/object_decoder.h"

#include <algorithm>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "framework/json/selectors.h"
#include "kube/manifest/demand.h"
#include "kube/manifest/pod_decoder.h"

namespace berth {
namespace {

std::shared_ptr<Node> decode_node(const Field& object) {
  object.expect_only("apiVersion kind metadata spec status");
  Meta meta = decode_meta(object["metadata"], false);
  const Field spec = object["spec"];
  const Field status = object["status"];
  spec.expect_only("taints unschedulable podCIDR podCIDRs providerID externalID configSource");
  status.expect_only(
      "capacity allocatable images phase conditions addresses daemonEndpoints nodeInfo volumesInUse volumesAttached "
      "config runtimeHandlers features declaredFeatures");
  auto node = std::make_shared<Node>(
      Node{std::move(meta.name), std::move(meta.uid), std::move(meta.labels), std::move(meta.annotations),
           decode_resources(status[status["allocatable"].present() ? "allocatable" : "capacity"])});
  node->unschedulable = spec["unschedulable"].boolean();
  spec["taints"].for_each([&](const Field& taint) {
    (void)taint["effect"].required_text();
    node->taints.push_back({taint["key"].required_text(), taint["value"].text(), decode_effect(taint["effect"])});
  });
  status["images"].for_each([&](const Field& image) {
    image["names"].for_each([&](const Field& name) {
      node->images.push_back({name.text(), image["sizeBytes"].int64()});
    });
  });
  return node;
}

void copy_field(const Field& value, std::span<const std::string_view> keys, const std::string& path, Labels& fields) {
  if (!value.present()) return;
  if (keys.empty()) return fields.set(path, value.json());
  if (!value.is_json() || value.raw().is_object()) copy_field(value[keys.front()], keys.subspan(1), path, fields);
}

void copy_field(const Field& object, const std::string& path, Labels& fields) {
  copy_field(object, keys_of_path(path), path, fields);
}

}  // namespace

absl::InlinedVector<std::string_view, 4> keys_of_path(std::string_view path) {
  absl::InlinedVector<std::string_view, 4> keys;
  while (!path.empty()) {
    const bool is_last = !keys.empty() && (keys.back() == "annotations" || keys.back() == "labels");
    keys.push_back(is_last ? path : path.substr(0, path.find('.')));
    path.remove_prefix(std::min(keys.back().size() + 1, path.size()));
  }
  return keys;
}

void decode_extra_fields(const Schema& schema, const Field& object, PodShape& shape, Pod& pod) {
  if (!object.present()) return;
  for (const ExtraField& field : schema.pod_fields)
    copy_field(object, field.path, field.scope == FieldScope::kShape ? shape.fields : pod.fields);
}

Object ObjectDecoder::decode(const KindInfo& kind, const Field& object) {
  if (kind.decode) return kind.decode(object, decode_meta(object["metadata"], kind.namespaced), false);
  if (kind.is<Pod>()) {
    auto pod = std::make_shared<Pod>();
    PodShape shape;
    decode_pod(object, schema_.release, shape, *pod);
    decode_extra_fields(schema_, object, shape, *pod);
    pod->shape = shapes_.intern(std::move(shape));
    if (schema_.keeps_json) pod->json = object.json();
    return PodPtr(std::move(pod));
  }
  std::shared_ptr<Node> node = decode_node(object);
  for (const ExtraField& field : schema_.node_fields) copy_field(object, field.path, node->fields);
  if (schema_.keeps_json) node->json = object.json();
  return NodePtr(std::move(node));
}

}  // namespace berth
