#include "kube/manifest/object_decoder.h"

#include <memory>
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

void copy_field(const Field& object, const std::string& path, Labels& fields) {
  simdjson::dom::element value = object.raw();
  bool is_last_key = false;
  for (std::string_view rest = path; !rest.empty();) {
    const std::string_view key = is_last_key ? rest : rest.substr(0, rest.find('.'));
    rest.remove_prefix(std::min(key.size() + 1, rest.size()));
    is_last_key = key == "annotations" || key == "labels";
    if (value.at_key(key).get(value) != simdjson::SUCCESS || value.is_null()) return;
  }
  fields.set(path, simdjson::minify(value));
}

}  // namespace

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
    if (schema_.keeps_json) pod->json = simdjson::minify(object.raw());
    return PodPtr(std::move(pod));
  }
  std::shared_ptr<Node> node = decode_node(object);
  for (const ExtraField& field : schema_.node_fields) copy_field(object, field.path, node->fields);
  if (schema_.keeps_json) node->json = simdjson::minify(object.raw());
  return NodePtr(std::move(node));
}

}  // namespace berth
