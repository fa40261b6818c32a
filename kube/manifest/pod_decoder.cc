#include "kube/manifest/pod_decoder.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "framework/json/selectors.h"
#include "framework/json/storage_decoder.h"
#include "kube/manifest/demand.h"

namespace berth {
namespace {

constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kAffinityFields =
    "requiredDuringSchedulingIgnoredDuringExecution preferredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kSpecFields =
    "containers nodeName nodeSelector affinity tolerations topologySpreadConstraints volumes initContainers "
    "ephemeralContainers restartPolicy "
    "terminationGracePeriodSeconds activeDeadlineSeconds dnsPolicy serviceAccountName serviceAccount "
    "automountServiceAccountToken hostNetwork hostPID "
    "hostIPC shareProcessNamespace securityContext imagePullSecrets hostname subdomain schedulerName hostAliases "
    "priorityClassName priority dnsConfig "
    "readinessGates runtimeClassName enableServiceLinks preemptionPolicy overhead setHostnameAsFQDN os hostUsers "
    "schedulingGates resourceClaims resources hostnameOverride";
constexpr std::string_view kContainerFields =
    "name image resources command args workingDir ports envFrom env resizePolicy restartPolicy restartPolicyRules "
    "volumeMounts volumeDevices livenessProbe "
    "readinessProbe startupProbe lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy "
    "securityContext stdin stdinOnce tty";

void merge_label_keys(const Field& keys, Operator op, const Labels& labels, LabelSelector& selector) {
  keys.for_each([&](const Field& key) {
    const std::string* value = labels.find(key.view());
    if (value == nullptr || selector.absent) return;
    const auto merged = [&](const Requirement& each) {
      return each.key == key.view() && each.op == op && each.values.size() == 1;
    };
    if (std::ranges::none_of(selector.requirements, merged))
      selector.requirements.push_back({key.text(), op, {*value}});
  });
}

PodAffinityTerm decode_term(const Field& term, const PodShape& owner, std::int32_t weight) {
  term.allow_only("labelSelector topologyKey namespaces namespaceSelector matchLabelKeys mismatchLabelKeys");
  PodAffinityTerm decoded{decode_label_selector(term["labelSelector"]), term["namespaces"].texts(),
                          decode_label_selector(term["namespaceSelector"]), term["topologyKey"].required_text(),
                          weight};
  if (decoded.namespaces.empty() && decoded.namespace_selector.absent) decoded.namespaces = {owner.ns};
  if (!term.is_checked()) return decoded;  // The API server has merged the keys.
  merge_label_keys(term["matchLabelKeys"], Operator::kIn, owner.labels, decoded.selector);
  merge_label_keys(term["mismatchLabelKeys"], Operator::kNotIn, owner.labels, decoded.selector);
  return decoded;
}

PodAffinity decode_pod_affinity(const Field& affinity, const PodShape& owner) {
  affinity.allow_only(kAffinityFields);
  PodAffinity decoded;
  affinity[kRequired].for_each([&](const Field& term) { decoded.required.push_back(decode_term(term, owner, 0)); });
  affinity[kPreferred].for_each([&](const Field& each) {
    decoded.preferred.push_back(decode_term(each["podAffinityTerm"], owner, each["weight"].int32(0, 1, 100)));
  });
  return decoded;
}

void decode_affinity(const Field& affinity, PodShape& shape) {
  if (!affinity.present()) return;
  affinity.allow_only("nodeAffinity podAffinity podAntiAffinity");
  const Field nodes = affinity["nodeAffinity"];
  nodes.allow_only(kAffinityFields);
  shape.node_affinity.required = decode_node_selector(nodes[kRequired]);
  nodes[kPreferred].for_each([&](const Field& each) {
    each.allow_only("weight preference");
    shape.node_affinity.preferred.push_back({each["weight"].int32(0, 1, 100), decode_node_term(each["preference"])});
  });
  shape.affinity = decode_pod_affinity(affinity["podAffinity"], shape);
  shape.anti_affinity = decode_pod_affinity(affinity["podAntiAffinity"], shape);
}

SpreadConstraint decode_spread(const Field& item, const Labels& labels) {
  item.expect_only(
      "maxSkew topologyKey whenUnsatisfiable labelSelector minDomains nodeAffinityPolicy nodeTaintsPolicy "
      "matchLabelKeys");
  SpreadConstraint constraint{item["topologyKey"].required_text(),
                              decode_label_selector(item["labelSelector"]),
                              item["maxSkew"].int32(0, 1),
                              item["minDomains"].int32(1, 1),
                              item["whenUnsatisfiable"].choice({"DoNotSchedule", "ScheduleAnyway"}, 0) == 0,
                              item["nodeAffinityPolicy"].choice({"Honor", "Ignore"}, 0) == 0,
                              item["nodeTaintsPolicy"].choice({"Honor", "Ignore"}, 1) == 0};
  merge_label_keys(item["matchLabelKeys"], Operator::kIn, labels, constraint.selector);
  return constraint;
}

void decode_container(const Field& container, bool keeps_running, bool host_network, PodShape& shape) {
  container.expect_only(kContainerFields);
  shape.images.push_back(container["image"].text());
  ++shape.container_count;
  for (const char* side : {"requests", "limits"}) {
    container["resources"][side].for_each_member([&](std::string_view name, const Field& amount) {
      if (name == kCpu || name == kMemory || name == kEphemeralStorage || name.starts_with("hugepages-")) return;
      if (name.find('/') == std::string_view::npos)
        amount.reject("is not cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME");
      if (std::ranges::count(shape.extended_resources, name) == 0) shape.extended_resources.emplace_back(name);
    });
  }
  container["ports"].for_each([&](const Field& port) {
    port.expect_only("name containerPort hostPort hostIP protocol");
    std::int32_t number = port["hostPort"].int32(0, 0, 65535);
    if (number == 0 && host_network) number = port["containerPort"].int32(0, 0, 65535);
    if (number == 0 || !keeps_running) return;
    HostPort& added = shape.host_ports.emplace_back(HostPort{.port = number});
    if (!port["hostIP"].view().empty()) added.ip = port["hostIP"].text();
    added.protocol = std::array{"TCP", "UDP", "SCTP"}[port["protocol"].choice({"TCP", "UDP", "SCTP"}, 0)];
  });
}

// A limit stands for a request that is not given.
void decode_extended_requests(const Field& spec, PodShape& shape) {
  std::int32_t container_index = 0;
  const auto decode = [&](const Field& container) {
    std::map<std::string_view, std::int64_t> requests;
    for (const char* side : {"requests", "limits"}) {
      container["resources"][side].for_each_member([&](std::string_view name, const Field& amount) {
        requests.emplace(name, to_amount(name, amount.quantity()));
      });
    }
    std::int32_t request_index = 0;
    for (const auto& [name, amount] : requests) {
      if (amount > 0 && name.find('/') != std::string_view::npos)
        shape.extended_requests.push_back(
            {container["name"].text(), std::string(name), amount, container_index, request_index});
      ++request_index;
    }
    ++container_index;
  };
  spec["initContainers"].for_each(decode);
  spec["containers"].for_each(decode);
}

void decode_volume(const Field& volume, PodShape& shape) {
  if (const Field claim = volume["persistentVolumeClaim"]; claim.present()) {
    shape.volumes.push_back({PodVolume::Type::kClaim, claim["claimName"].required_text()});
  } else if (volume["ephemeral"].present()) {
    shape.volumes.push_back({PodVolume::Type::kEphemeral, volume["name"].required_text()});
  } else if (DiskSource disk = decode_disk(volume);
             disk.type != DiskSource::Type::kOther && disk.type != DiskSource::Type::kCsi) {
    shape.volumes.push_back({PodVolume::Type::kInline, volume["name"].text(), std::move(disk)});
  }
}

void decode_status(const Field& status, Pod& pod) {
  if (!status.present()) return;
  const std::string_view phase = status["phase"].view();
  pod.finished = phase == "Succeeded" || phase == "Failed";
  pod.started = status["startTime"].time(kNever);
  pod.nominated_node = status["nominatedNodeName"].text();
  status["conditions"].for_each([&](const Field& condition) {
    const std::string_view type = condition["type"].view();
    if (type == "Ready") pod.ready = condition["status"].view() == "True";
    if (type == "DisruptionTarget")
      pod.preempted = condition["status"].view() == "True" && condition["reason"].view() == "PreemptionByScheduler";
    if (type != "PodScheduled" || condition["status"].view() != "False") return;
    pod.pending = std::make_shared<const PendingCondition>(
        PendingCondition{condition["reason"].text(), condition["message"].text(),
                         condition["observedGeneration"].int64(), condition["lastTransitionTime"].time({})});
  });
}

}  // namespace

void decode_pod_spec(const Field& spec, const Field& status, PodShape& shape, Pod& pod) {
  spec.expect_only(kSpecFields);
  const bool host_network = spec["hostNetwork"].boolean();
  shape.container_count = 0;
  spec["containers"].for_each([&](const Field& each) { decode_container(each, true, host_network, shape); });
  if (shape.container_count == 0) spec["containers"].reject("must list at least one container");
  spec["initContainers"].for_each([&](const Field& each) {
    decode_container(each, each["restartPolicy"].view() == "Always", host_network, shape);
  });
  shape.demand = decode_demand(spec, status);
  if (!shape.extended_resources.empty()) decode_extended_requests(spec, shape);
  if (!spec["schedulerName"].view().empty()) shape.scheduler_name = spec["schedulerName"].text();
  shape.priority = spec["priority"].int32();
  shape.never_preempts = spec["preemptionPolicy"].choice({"PreemptLowerPriority", "Never"}, 0) == 1;
  spec["resourceClaims"].for_each([&](const Field& /*claim*/) { shape.has_resource_claims = true; });
  shape.node_selector = spec["nodeSelector"].labels();
  decode_affinity(spec["affinity"], shape);
  spec["tolerations"].for_each([&](const Field& each) {
    each.expect_only("key operator value effect tolerationSeconds");
    shape.tolerations.push_back({each["key"].text(), each["value"].text(),
                                 each["operator"].choice({"Equal", "Exists"}, 0) == 1, decode_effect(each["effect"])});
  });
  spec["topologySpreadConstraints"].for_each(
      [&](const Field& each) { shape.spread.push_back(decode_spread(each, shape.labels)); });
  spec["volumes"].for_each([&](const Field& each) { decode_volume(each, shape); });
  spec["schedulingGates"].for_each(
      [&](const Field& gate) { pod.scheduling_gates.push_back(gate["name"].required_text()); });
  pod.node_name = spec["nodeName"].text();
}

void decode_pod(const Field& object, PodShape& shape, Pod& pod) {
  object.expect_only("apiVersion kind metadata spec status");
  const Field metadata = object["metadata"];
  Meta meta = decode_meta(metadata, true);
  shape.ns = std::move(meta.ns);
  shape.labels = std::move(meta.labels);
  shape.controller = decode_controller(metadata);
  pod.name = std::move(meta.name);
  pod.uid = std::move(meta.uid);
  pod.resource_version = std::move(meta.resource_version);
  pod.generation = meta.generation;
  pod.created = meta.created;
  pod.annotations = std::move(meta.annotations);
  pod.terminating = meta.terminating;
  decode_pod_spec(object["spec"], object["status"], shape, pod);
  decode_status(object["status"], pod);
}

}  // namespace berth
