#include "framework/plugin/schema.h"

#include <algorithm>

#include "framework/json/selectors.h"

namespace berth {
namespace {

void decode_namespace(const Field& /*object*/, Namespace& decoded) {
  decoded.labels.set("kubernetes.io/metadata.name", decoded.name);
}

void decode_service(const Field& object, Service& service) {
  if (object["spec"]["selector"].present())
    service.selector = LabelSelector::equal_to(object["spec"]["selector"].labels());
}

bool names_node(const Field& workload) { return !workload["spec"]["template"]["spec"]["nodeName"].text().empty(); }

template <class Set>
void decode_set(const Field& object, Set& set) {
  set.selector = decode_label_selector(object["spec"]["selector"]);
  set.replicas = object["spec"]["replicas"].int32(1, 0);
  set.names_node = names_node(object);
}

void decode_stateful_set(const Field& object, StatefulSet& set) {
  decode_set(object, set);
  set.update_revision = object["status"]["updateRevision"].text();
}

void decode_replication_controller(const Field& object, ReplicationController& controller) {
  const Labels given = object["spec"]["selector"].labels();
  controller.selector =
      LabelSelector::equal_to(given.empty() ? object["spec"]["template"]["metadata"]["labels"].labels() : given);
  controller.replicas = object["spec"]["replicas"].int32(1, 0);
  controller.names_node = names_node(object);
}

void decode_budget(const Field& object, DisruptionBudget& budget) {
  budget.selector = decode_label_selector(object["spec"]["selector"]);
  budget.disruptions_allowed = object["status"]["disruptionsAllowed"].int32();
  object["status"]["disruptedPods"].for_each_member(
      [&](std::string_view name, const Field& /*time*/) { budget.disrupted_pods.emplace_back(name); });
}

// Most updates of a workload are of its status, which scheduling does not read.
template <class Workload>
bool is_same_workload(const Workload& a, const Workload& b) {
  return a.selector == b.selector && a.replicas == b.replicas && a.names_node == b.names_node &&
         a.annotations == b.annotations;
}

bool is_same_stateful_set(const StatefulSet& a, const StatefulSet& b) {
  return is_same_workload(a, b) && a.update_revision == b.update_revision;
}

KindSpec core_spec(std::string api_version, std::string name, std::string resource, bool namespaced,
                   EventMask events = 0) {
  return {.api_version = std::move(api_version),
          .name = std::move(name),
          .resource = std::move(resource),
          .namespaced = namespaced,
          .keeps_unreadable = false,
          .events = events};
}

}  // namespace

std::string KindInfo::api_group() const {
  const std::size_t slash = api_version.find('/');
  return slash == std::string::npos ? "" : api_version.substr(0, slash);
}

Schema Schema::core() {
  Schema schema;
  schema.kinds = {
      {core_spec("v1", "Pod", "pods", true), typeid(Pod)},
      {core_spec("v1", "Node", "nodes", false), typeid(Node)},
      make_kind<Namespace>(core_spec("v1", "Namespace", "namespaces", false, kNamespaceChanged), decode_namespace,
                           [](const Namespace& a, const Namespace& b) { return a.labels == b.labels; }),
      make_kind<Service>(core_spec("v1", "Service", "services", true, kSelectorsChanged), decode_service,
                         [](const Service& a, const Service& b) { return a.selector == b.selector; }),
      make_kind<ReplicaSet>(core_spec("apps/v1", "ReplicaSet", "replicasets", true, kSelectorsChanged),
                            decode_set<ReplicaSet>, is_same_workload<ReplicaSet>),
      make_kind<StatefulSet>(core_spec("apps/v1", "StatefulSet", "statefulsets", true, kSelectorsChanged),
                             decode_stateful_set, is_same_stateful_set),
      make_kind<ReplicationController>(
          core_spec("v1", "ReplicationController", "replicationcontrollers", true, kSelectorsChanged),
          decode_replication_controller, is_same_workload<ReplicationController>),
      make_kind<DisruptionBudget>(
          core_spec("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true, kBudgetChanged), decode_budget),
  };
  schema.rights = {
      {"", "namespaces", {"get"}, {"kube-system"}},
      {"", "pods", {"delete"}},
      {"", "pods/binding", {"create"}},
      {"", "pods/status", {"patch"}},
      {"events.k8s.io", "events", {"create", "patch"}},
      {"authentication.k8s.io", "tokenreviews", {"create"}},
      {"authorization.k8s.io", "subjectaccessreviews", {"create"}},
  };
  return schema;
}

const KindInfo* Schema::find(std::type_index type) const {
  const auto found = std::ranges::find(kinds, type, &KindInfo::type);
  return found != kinds.end() ? &*found : nullptr;
}

const KindInfo* Schema::find(std::string_view api_version, std::string_view name) const {
  const auto found = std::ranges::find_if(
      kinds, [&](const KindInfo& kind) { return kind.name == name && kind.api_version == api_version; });
  return found != kinds.end() ? &*found : nullptr;
}

}  // namespace berth
