#include "simulation/input/rules.h"

#include <array>
#include <memory>

#include "framework/json/selectors.h"

namespace berth::simulation {
namespace {

constexpr std::string_view kUnreachableTaint = "node.kubernetes.io/unreachable";
constexpr std::string_view kNotReadyTaint = "node.kubernetes.io/not-ready";

std::optional<ResourceQuota::Limit> decode_quota_limit(std::string_view name, const Field& amount) {
  using enum ResourceQuota::Limit::Measure;
  constexpr std::string_view kByClass = ".storageclass.storage.k8s.io/";
  ResourceQuota::Limit limit{std::string(name)};
  if (const std::size_t at = name.find(kByClass); at != std::string_view::npos) {
    limit.storage_class = name.substr(0, at);
    name.remove_prefix(at + kByClass.size());
  }
  if (name == "persistentvolumeclaims" || name == "count/persistentvolumeclaims") {
    limit.measure = kClaims;
  } else if (name == "requests.storage") {
    limit.measure = kClaimBytes;
    limit.resource = kEphemeralStorage;  // For its units.
  } else if (name.starts_with("requests.") || name.starts_with("limits.")) {
    limit.measure = name.starts_with("limits.") ? kLimits : kRequests;
    limit.resource = name.substr(name.find('.') + 1);
  } else if (name == kPods || name == "count/pods") {
    limit.resource = kPods;
  } else if (name == kCpu || name == kMemory || name == kEphemeralStorage || name.starts_with("hugepages-")) {
    limit.resource = name;
  } else {
    return std::nullopt;
  }
  limit.hard = to_amount(limit.resource, amount.quantity());
  return limit;
}

std::string decode_quota_scope(const Field& name) {
  (void)name.choice({"Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "PriorityClass",
                     "CrossNamespacePodAffinity", "VolumeAttributesClass"},
                    0);
  return name.required_text();
}

}  // namespace

void decode_details(const Field& object, PriorityClass& decoded) {
  decoded.value = object["value"].int32();
  decoded.never_preempts = object["preemptionPolicy"].choice({"PreemptLowerPriority", "Never"}, 0) == 1;
  decoded.is_default = object["globalDefault"].boolean();
}

void decode_details(const Field& object, RuntimeClass& decoded) {
  object.expect_only("apiVersion kind metadata handler overhead scheduling");
  const Field scheduling = object["scheduling"];
  scheduling.allow_only("nodeSelector tolerations");
  object["overhead"].allow_only("podFixed");
  decoded.overhead = decode_quantities(object["overhead"]["podFixed"]);
  decoded.node_selector = scheduling["nodeSelector"].labels();
  scheduling["tolerations"].for_each([&](const Field& each) {
    decoded.tolerations.push_back({each["key"].text(), each["value"].text(),
                                   each["operator"].choice({"Equal", "Exists"}, 0) == 1,
                                   decode_effect(each["effect"])});
  });
}

void decode_details(const Field& object, LimitRange& decoded) {
  object["spec"].allow_only("limits");
  object["spec"]["limits"].for_each([&](const Field& each) {
    each.allow_only("type min max default defaultRequest maxLimitRequestRatio");
    (void)each["type"].required_text();
    if (each["type"].view() == "PersistentVolumeClaim")
      decoded.claim_items.push_back({.min = decode_quantities(each["min"]), .max = decode_quantities(each["max"])});
    if (each["type"].view() != "Container" && each["type"].view() != "Pod") return;
    LimitRange::Item& item = decoded.items.emplace_back(
        LimitRange::Item{each["type"].view() == "Pod", decode_quantities(each["min"]), decode_quantities(each["max"]),
                         decode_quantities(each["default"]), decode_quantities(each["defaultRequest"]),
                         decode_quantities(each["maxLimitRequestRatio"])});
    // The API server fills in the defaults that are missing.
    item.default_limits.insert(item.max.begin(), item.max.end());
    item.default_requests.insert(item.default_limits.begin(), item.default_limits.end());
    item.default_requests.insert(item.min.begin(), item.min.end());
  });
}

void decode_details(const Field& object, ResourceQuota& decoded) {
  const Field spec = object["spec"];
  spec.allow_only("hard scopes scopeSelector");
  spec["hard"].for_each_member([&](std::string_view name, const Field& amount) {
    if (auto limit = decode_quota_limit(name, amount)) {
      decoded.limits.push_back(std::move(*limit));
    } else {
      decoded.other_limits.emplace_back(name);
    }
  });
  spec["scopes"].for_each([&](const Field& name) {
    decoded.scopes.push_back({decode_quota_scope(name), Operator::kExists});
  });
  spec["scopeSelector"]["matchExpressions"].for_each([&](const Field& each) {
    const auto op = static_cast<Operator>(each["operator"].choice({"In", "NotIn", "Exists", "DoesNotExist"}, 2));
    decoded.scopes.push_back({decode_quota_scope(each["scopeName"]), op, each["values"].texts()});
  });
}

void decode_details(const Field& object, BudgetSpec& decoded) {
  const Field spec = object["spec"];
  spec.expect_only("selector minAvailable maxUnavailable unhealthyPodEvictionPolicy");
  decoded.selector = decode_label_selector(spec["selector"]);
  if (spec["minAvailable"].present()) decoded.min_available = CountOrPercent::decode(spec["minAvailable"], {});
  if (decoded.min_available && spec["maxUnavailable"].present())
    spec.reject("minAvailable and maxUnavailable must not both be given");
  // A budget that states neither allows what its status says.
  decoded.max_unavailable =
      CountOrPercent::decode(spec["maxUnavailable"], {object["status"]["disruptionsAllowed"].int32()});
  decoded.always_evicts_unhealthy =
      spec["unhealthyPodEvictionPolicy"].choice({"IfHealthyBudget", "AlwaysAllow"}, 0) == 1;
}

void decode_details(const Field& object, ClaimFacts& decoded) {
  const Field metadata = object["metadata"];
  const Field spec = object["spec"];
  const std::string_view beta_class = metadata["annotations"]["volume.beta.kubernetes.io/storage-class"].view();
  decoded.bytes = to_amount(kMemory, spec["resources"]["requests"]["storage"].quantity());
  decoded.storage_class = beta_class.empty() ? spec["storageClassName"].view() : beta_class;
  decoded.takes_default_class =
      beta_class.empty() && !spec["storageClassName"].present() && metadata["uid"].view().empty();
}

void decode_details(const Field& object, ControllerRevision& decoded) {
  // Another controller's data need not have this form.
  if (!object.raw().at_pointer("/data/spec/template").is_object()) return;
  decoded.fingerprint = Fingerprint::of(object["data"]["spec"]["template"], object["metadata"]);
}

Ptr<NodeFacts> decode_node_facts(const Field& object) {
  using enum NodeFacts::Readiness;
  NodeFacts::Readiness readiness = kReady;
  object["status"]["conditions"].for_each([&](const Field& condition) {
    if (condition["type"].view() != "Ready") return;
    const std::string_view status = condition["status"].view();
    readiness = status == "False" ? kNotReady : status == "Unknown" ? kUnreachable : kReady;
  });
  return node_facts(readiness);
}

Ptr<NodeFacts> node_facts(NodeFacts::Readiness readiness) {
  using enum NodeFacts::Readiness;
  static const std::array shared = {std::make_shared<const NodeFacts>(kReady),
                                    std::make_shared<const NodeFacts>(kNotReady),
                                    std::make_shared<const NodeFacts>(kUnreachable)};
  return shared[static_cast<std::size_t>(readiness)];
}

bool is_condition_taint(const Taint& taint) { return taint.key == kUnreachableTaint || taint.key == kNotReadyTaint; }

std::string_view outage_of(const Record& node) {
  const NodeFacts::Readiness readiness = static_cast<const NodeFacts&>(*node.details).readiness;
  if (readiness != NodeFacts::Readiness::kReady)
    return readiness == NodeFacts::Readiness::kUnreachable ? kUnreachableTaint : kNotReadyTaint;
  for (const Taint& taint : node.node()->taints) {
    if (taint.effect == TaintEffect::kNoExecute && is_condition_taint(taint))
      return taint.key == kUnreachableTaint ? kUnreachableTaint : kNotReadyTaint;
  }
  return "";
}

}  // namespace berth::simulation
