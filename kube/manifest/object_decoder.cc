#include "kube/manifest/object_decoder.h"

#include <memory>
#include <string_view>
#include <utility>
#include <variant>

#include "framework/json/selectors.h"
#include "kube/manifest/demand.h"
#include "kube/manifest/kinds.h"
#include "kube/manifest/pod_decoder.h"
#include "kube/manifest/policy_decoder.h"
#include "kube/manifest/storage_decoder.h"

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
      "config runtimeHandlers features");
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

void decode_body(const Field& /*object*/, Namespace& decoded) {
  decoded.labels.set("kubernetes.io/metadata.name", decoded.name);
}

void decode_body(const Field& object, Service& service) {
  if (object["spec"]["selector"].present())
    service.selector = LabelSelector::equal_to(object["spec"]["selector"].labels());
}

void decode_body(const Field& object, ReplicaSet& set) {
  set.selector = decode_label_selector(object["spec"]["selector"]);
}
void decode_body(const Field& object, StatefulSet& set) {
  set.selector = decode_label_selector(object["spec"]["selector"]);
}

void decode_body(const Field& object, ReplicationController& controller) {
  const Labels given = object["spec"]["selector"].labels();
  controller.selector =
      LabelSelector::equal_to(given.empty() ? object["spec"]["template"]["metadata"]["labels"].labels() : given);
}

void decode_body(const Field& object, DisruptionBudget& budget) {
  budget.selector = decode_label_selector(object["spec"]["selector"]);
  budget.disruptions_allowed = object["status"]["disruptionsAllowed"].int32();
  object["status"]["disruptedPods"].for_each_member(
      [&](std::string_view name, const Field& /*time*/) { budget.disrupted_pods.emplace_back(name); });
}

template <std::size_t kIndex = 2>
Object decode_other(Kind kind, const Field& object) {
  if constexpr (kIndex + 1 < kKindCount) {
    if (static_cast<std::size_t>(kind) != kIndex) return decode_other<kIndex + 1>(kind, object);
  }
  auto decoded =
      std::make_shared<std::remove_const_t<typename std::variant_alternative_t<kIndex, Object>::element_type>>();
  static_cast<Meta&>(*decoded) = decode_meta(object["metadata"], kKinds[kIndex].namespaced);
  decode_body(object, *decoded);
  return Object(std::in_place_index<kIndex>, std::move(decoded));
}

}  // namespace

Object ObjectDecoder::decode(Kind kind, const Field& object) {
  if (kind == Kind::kPod) {
    auto pod = std::make_shared<Pod>();
    PodShape shape;
    decode_pod(object, shape, *pod);
    pod->shape = shapes_.intern(std::move(shape));
    if (keep_json_) pod->json = simdjson::minify(object.raw());
    return PodPtr(std::move(pod));
  }
  if (kind != Kind::kNode) return decode_other(kind, object);
  std::shared_ptr<Node> node = decode_node(object);
  if (keep_json_) node->json = simdjson::minify(object.raw());
  return NodePtr(std::move(node));
}

}  // namespace berth
