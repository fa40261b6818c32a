#include "kube/manifest/pod_decoder.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "framework/json/disk_source.h"
#include "framework/json/selectors.h"
#include "framework/support/input_error.h"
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
    "schedulingGates schedulingGroup resourceClaims resources hostnameOverride";
constexpr std::string_view kContainerFields =
    "name image resources command args workingDir ports envFrom env resizePolicy restartPolicy restartPolicyRules "
    "volumeMounts volumeDevices livenessProbe "
    "readinessProbe startupProbe lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy "
    "securityContext stdin stdinOnce tty";

// Decodes a pod part by part. A strict one stops at the first fault; a lenient one skips the part and goes on.
class PodParts {
 public:
  explicit PodParts(bool lenient) : lenient_(lenient) {}

  // False if the part was skipped.
  template <class Decode>
  bool one(Decode&& decode) const {
    try {
      decode();
      return true;
    } catch (const InputError&) {
      if (!lenient_) throw;
      return false;
    }
  }
  template <class Decode>
  void each(const Field& list, Decode&& decode) const {
    one([&] { list.for_each([&](const Field& item) { one([&] { decode(item); }); }); });
  }

 private:
  bool lenient_;
};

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

PodAffinity decode_pod_affinity(const Field& affinity, const PodShape& owner, PodParts parts) {
  parts.one([&] { affinity.allow_only(kAffinityFields); });
  PodAffinity decoded;
  parts.each(affinity[kRequired], [&](const Field& term) { decoded.required.push_back(decode_term(term, owner, 0)); });
  parts.each(affinity[kPreferred], [&](const Field& each) {
    decoded.preferred.push_back(decode_term(each["podAffinityTerm"], owner, each["weight"].int32(0, 1, 100)));
  });
  return decoded;
}

void decode_node_affinity(const Field& nodes, NodeAffinity& affinity) {
  nodes.allow_only(kAffinityFields);
  affinity.required = decode_node_selector(nodes[kRequired]);
  nodes[kPreferred].for_each([&](const Field& each) {
    each.allow_only("weight preference");
    affinity.preferred.push_back({each["weight"].int32(0, 1, 100), decode_node_term(each["preference"])});
  });
}

void decode_affinity(const Field& affinity, PodShape& shape, PodParts parts) {
  if (!affinity.present()) return;
  parts.one([&] { affinity.allow_only("nodeAffinity podAffinity podAntiAffinity"); });
  parts.one([&] { decode_node_affinity(affinity["nodeAffinity"], shape.node_affinity); });
  parts.one([&] { shape.affinity = decode_pod_affinity(affinity["podAffinity"], shape, parts); });
  parts.one([&] { shape.anti_affinity = decode_pod_affinity(affinity["podAntiAffinity"], shape, parts); });
}

void require_feature(std::string_view feature, PodShape& shape) {
  if (std::ranges::count(shape.required_features, feature) == 0) shape.required_features.emplace_back(feature);
}

void decode_required_features(const Field& container, PodShape& shape) {
  container["restartPolicyRules"].for_each([&](const Field& rule) {
    if (rule["action"].view() == "RestartAllContainers") require_feature("RestartAllContainersOnContainerExits", shape);
  });
  container["volumeMounts"].for_each([&](const Field& mount) {
    mount["bindMountOptions"].for_each([&](const Field&) { require_feature("VolumeBindMountOptions", shape); });
  });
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

void decode_extended_resources(const Field& resources, PodShape& shape) {
  for (const char* side : {"requests", "limits"}) {
    resources[side].for_each_member([&](std::string_view name, const Field& amount) {
      if (name == kCpu || name == kMemory || name == kEphemeralStorage || name.starts_with("hugepages-")) return;
      if (name.find('/') == std::string_view::npos)
        amount.reject("is not cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME");
      if (std::ranges::count(shape.extended_resources, name) == 0) shape.extended_resources.emplace_back(name);
    });
  }
}

void decode_container(const Field& container, bool keeps_running, bool host_network, PodShape& shape, PodParts parts) {
  container.expect_only(kContainerFields);
  shape.images.push_back(container["image"].text());
  ++shape.container_count;
  parts.one([&] { decode_extended_resources(container["resources"], shape); });
  parts.one([&] { decode_required_features(container, shape); });
  parts.each(container["ports"], [&](const Field& port) {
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
  const auto decode = [&](const Field& container, bool ends_early) {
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
            {container["name"].text(), std::string(name), amount, container_index, request_index, ends_early});
      ++request_index;
    }
    ++container_index;
  };
  spec["initContainers"].for_each([&](const Field& each) { decode(each, each["restartPolicy"].view() != "Always"); });
  spec["containers"].for_each([&](const Field& each) { decode(each, false); });
}

void decode_volume(const Field& volume, PodShape& shape) {
  if (const Field claim = volume["persistentVolumeClaim"]; claim.present()) {
    shape.volumes.push_back({PodVolume::Type::kClaim, claim["claimName"].required_text()});
  } else if (volume["ephemeral"].present()) {
    shape.volumes.push_back({PodVolume::Type::kEphemeral, volume["name"].required_text()});
  } else if (const Field image = volume["image"]; image.present()) {
    shape.volume_images.push_back(image["reference"].text());
  } else if (const Field scratch = volume["emptyDir"]; scratch.present() || volume["hostPath"].present()) {
    if (scratch["medium"].view() != "Memory") shape.local_volumes.push_back(volume["name"].text());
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

// False if the requests had to be skipped.
bool decode_spec_parts(const Field& spec, const Field& status, const KubernetesRelease& release, PodShape& shape,
                       Pod& pod, PodParts parts) {
  parts.one([&] { spec.expect_only(kSpecFields); });
  const bool host_network = spec["hostNetwork"].boolean();
  shape.container_count = 0;
  parts.each(spec["containers"], [&](const Field& each) { decode_container(each, true, host_network, shape, parts); });
  parts.one([&] {
    if (shape.container_count == 0) spec["containers"].reject("must list at least one container");
  });
  parts.each(spec["initContainers"], [&](const Field& each) {
    decode_container(each, each["restartPolicy"].view() == "Always", host_network, shape, parts);
  });
  if (host_network && spec["hostUsers"].present() && !spec["hostUsers"].boolean())
    require_feature("UserNamespacesHostNetworkSupport", shape);
  shape.demand.requests.pods = 1;
  const bool has_demand = parts.one([&] { shape.demand = decode_demand(spec, status, release); });
  if (!shape.extended_resources.empty()) parts.one([&] { decode_extended_requests(spec, shape); });
  if (!spec["schedulerName"].view().empty()) shape.scheduler_name = spec["schedulerName"].text();
  shape.priority = spec["priority"].int32();
  parts.one([&] { shape.never_preempts = spec["preemptionPolicy"].choice({"PreemptLowerPriority", "Never"}, 0) == 1; });
  parts.each(spec["resourceClaims"], [&](const Field& /*claim*/) { shape.has_resource_claims = true; });
  parts.one([&] { shape.node_selector = spec["nodeSelector"].labels(); });
  decode_affinity(spec["affinity"], shape, parts);
  parts.each(spec["tolerations"], [&](const Field& each) { shape.tolerations.push_back(decode_toleration(each)); });
  parts.each(spec["topologySpreadConstraints"],
             [&](const Field& each) { shape.spread.push_back(decode_spread(each, shape.labels)); });
  parts.each(spec["volumes"], [&](const Field& each) { decode_volume(each, shape); });
  parts.each(spec["schedulingGates"],
             [&](const Field& gate) { pod.scheduling_gates.push_back(gate["name"].required_text()); });
  pod.node_name = spec["nodeName"].text();
  return has_demand;
}

bool decode_pod_parts(const Field& object, const KubernetesRelease& release, PodShape& shape, Pod& pod,
                      PodParts parts) {
  object.expect_only("apiVersion kind metadata spec status");
  const Field metadata = object["metadata"];
  Meta meta = decode_meta(metadata, true);
  shape.ns = std::move(meta.ns);
  shape.labels = std::move(meta.labels);
  parts.one([&] { shape.controller = decode_controller(metadata); });
  pod.name = std::move(meta.name);
  pod.uid = std::move(meta.uid);
  pod.resource_version = std::move(meta.resource_version);
  pod.generation = meta.generation;
  pod.created = meta.created;
  pod.annotations = std::move(meta.annotations);
  pod.terminating = meta.terminating;
  const bool has_demand = decode_spec_parts(object["spec"], object["status"], release, shape, pod, parts);
  parts.one([&] { decode_status(object["status"], pod); });
  return has_demand;
}

}  // namespace

void decode_pod_spec(const Field& spec, const Field& status, PodShape& shape, Pod& pod) {
  decode_spec_parts(spec, status, {}, shape, pod, PodParts(false));
}

void decode_pod(const Field& object, const KubernetesRelease& release, PodShape& shape, Pod& pod) {
  decode_pod_parts(object, release, shape, pod, PodParts(false));
}

bool salvage_pod(const Field& object, const KubernetesRelease& release, const std::string& cause, PodShape& shape,
                 Pod& pod) {
  shape = {};
  pod = {};
  shape.unreadable = cause;
  return decode_pod_parts(object, release, shape, pod, PodParts(true));
}

}  // namespace berth
