#include "plugins/queues/spec.h"

#include <algorithm>
#include <array>
#include <utility>

#include "framework/json/field.h"
#include "framework/json/selectors.h"

namespace berth::queues {
namespace {

constexpr std::string_view kClassPrefix = "deviceclass.resource.kubernetes.io/";
constexpr std::string_view kShortClassPrefix = "deviceclass/";

Amounts read_amounts(const Field& list) {
  Amounts amounts;
  list.for_each_member([&](std::string_view key, const Field& amount) {
    std::string name(key);
    if (name.starts_with(kShortClassPrefix)) name.replace(0, kShortClassPrefix.size(), kClassPrefix);
    amounts[name] = to_amount(name, amount.quantity());
  });
  return amounts;
}

Quota read_quota(const Field& fields, Labels nodes) {
  return {std::move(nodes), read_amounts(fields["guaranteed"]), read_amounts(fields["neverLent"]),
          read_amounts(fields["limit"])};
}

// The namespaces come first, so that a queue with a fault in any other field keeps their pods waiting.
void read_berth_queue(const Field& object, BerthQueue& queue) {
  QueueObject::Spec& spec = queue.spec;
  const Field fields = object["spec"];
  spec.namespaces = fields["namespaces"].texts();
  spec.namespace_selector = decode_label_selector(fields["namespaceSelector"]);
  spec.parent = fields["parent"].text();
  fields.allow_only("parent namespaces namespaceSelector guaranteed neverLent limit pools weight priority minRuntime");
  spec.quotas.push_back(read_quota(fields, {}));
  fields["pools"].for_each([&](const Field& pool) {
    pool.allow_only("nodeSelector guaranteed neverLent limit");
    Labels nodes = pool["nodeSelector"].labels();
    if (nodes.empty()) pool["nodeSelector"].reject("expected at least one node label");
    if (std::ranges::count(spec.quotas, nodes, &Quota::nodes) != 0) pool.reject("another pool has this nodeSelector");
    spec.quotas.push_back(read_quota(pool, std::move(nodes)));
  });
  spec.weight = fields["weight"].int32(1, 1);
  spec.priority = fields["priority"].int32();
  if (const Field time = fields["minRuntime"]; time.present()) {
    spec.min_runtime = parse_duration(time.view());
    if (!spec.min_runtime) time.reject("expected a duration such as 10m");
  }
}

void read_volcano_queue(const Field& object, VolcanoQueue& queue) {
  static constexpr std::array<std::string_view, 7> kHonoured = {"capability", "deserved",    "guarantee", "weight",
                                                                "priority",   "reclaimable", "parent"};
  queue.api = Api::kVolcano;
  QueueObject::Spec& spec = queue.spec;
  const Field fields = object["spec"];
  if (fields["parent"].view() != "root") spec.parent = fields["parent"].text();
  spec.state = object["status"]["state"].text();
  Quota& quota = spec.quotas.emplace_back(Quota{{},
                                                read_amounts(fields["deserved"]),
                                                read_amounts(fields["guarantee"]["resource"]),
                                                read_amounts(fields["capability"])});
  // In this API, zero of these two is no limit.
  std::erase_if(quota.limit,
                [](const auto& each) { return each.second == 0 && (each.first == kCpu || each.first == kMemory); });
  spec.weight = std::max(1, fields["weight"].int32(1, 0));
  if (!quota.guaranteed.empty() && std::exchange(spec.weight, 1) != 1)
    spec.unhonoured.emplace_back("spec.weight is not honoured in a queue that has spec.deserved");
  spec.priority = fields["priority"].int32();
  spec.is_reclaimable = !fields["reclaimable"].present() || fields["reclaimable"].boolean();
  fields.for_each_member([&](std::string_view key, const Field& value) {
    const bool is_default = !value.present() || (key == "dequeueStrategy" && value.view() == "traverse");
    if (!is_default && std::ranges::count(kHonoured, key) == 0)
      spec.unhonoured.push_back("spec." + std::string(key) + " is not honoured");
  });
  if (object["metadata"]["annotations"]["volcano.sh/hierarchy"].present())
    spec.unhonoured.emplace_back("the annotation volcano.sh/hierarchy is not honoured: use spec.parent");
}

void read_elastic_quota(const Field& object, ElasticQuota& queue) {
  queue.api = Api::kElasticQuota;
  queue.spec.namespaces = {queue.ns};
  const Field fields = object["spec"];
  Quota& quota = queue.spec.quotas.emplace_back(
      Quota{.guaranteed = read_amounts(fields["min"]), .limit = read_amounts(fields["max"])});
  // In this API, a `max` that leaves out one of these two allows none of it.
  if (!quota.limit.empty()) quota.limit.insert({{std::string(kCpu), 0}, {std::string(kMemory), 0}});
  fields.for_each_member([&](std::string_view key, const Field& /*value*/) {
    if (key != "min" && key != "max") queue.spec.unhonoured.push_back("spec." + std::string(key) + " is not honoured");
  });
}

// An upgrade must not stop a scheduler whose role lacks these kinds.
KindSpec optional_kind(std::string api_version, std::string name, std::string resource, bool namespaced) {
  return {.api_version = std::move(api_version),
          .name = std::move(name),
          .resource = std::move(resource),
          .namespaced = namespaced,
          .optional = true,
          .events = 0,
          .may_be_forbidden = true};
}

template <class T>
void add_queue_kind(Registry& registry, Api api, DecodeKind<T> read) {
  const KindSpec& kind = kind_of(api);
  registry.add_kind<T>({kPluginName}, kind, std::move(read),
                       [](const T& before, const T& after) { return before.is_alike(after); });
  registry.add_rights(kPluginName,
                      {kind.api_version.substr(0, kind.api_version.find('/')), kind.resource + "/status", {"patch"}});
}

}  // namespace

const QueueObject* as_queue(const Object* object) {
  if (const auto* queue = object_as<BerthQueue>(object)) return queue;
  if (const auto* queue = object_as<VolcanoQueue>(object)) return queue;
  return object_as<ElasticQuota>(object);
}

const KindSpec& kind_of(Api api) {
  static const std::array kinds = {
      optional_kind("berth.scheduling/v1alpha1", "Queue", "queues", false),
      optional_kind("scheduling.volcano.sh/v1beta1", "Queue", "queues", false),
      optional_kind("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", true)};
  return kinds.at(static_cast<std::size_t>(api));
}

std::string volcano_name_of(std::string_view resource) {
  std::string name(resource);
  return name.starts_with(kClassPrefix) ? name.replace(0, kClassPrefix.size(), kShortClassPrefix) : name;
}

void add_queue_kinds(Registry& registry) {
  add_queue_kind<BerthQueue>(registry, Api::kBerth, read_berth_queue);
  add_queue_kind<VolcanoQueue>(registry, Api::kVolcano, read_volcano_queue);
  add_queue_kind<ElasticQuota>(registry, Api::kElasticQuota, read_elastic_quota);
  registry.add_kind<LocalQueue>(
      {kPluginName}, optional_kind("kueue.x-k8s.io/v1beta2", "LocalQueue", "localqueues", true),
      [](const Field& /*object*/, LocalQueue& /*decoded*/) {},
      [](const LocalQueue& /*before*/, const LocalQueue& /*after*/) { return true; });
}

}  // namespace berth::queues
