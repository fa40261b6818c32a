#include "kube/manifest/wire_types.h"

#include <algorithm>
#include <array>
#include <span>

#include "kube/manifest/object_decoder.h"

// The numbers are those of the Kubernetes API, which never reuses one. A member is listed if a decoder reads it, or if
// plugins are likely to ask for it. What it means is the decoder's business.
namespace berth {
namespace wire {
namespace {

using Members = std::span<const WireMember>;
using enum WireMember::Type;
using enum WireMember::Form;

constexpr WireMember text(std::string_view name, std::uint32_t tag) { return {name, tag, kText}; }
constexpr WireMember texts(std::string_view name, std::uint32_t tag) { return {name, tag, kText, kList}; }
constexpr WireMember labels(std::string_view name, std::uint32_t tag) { return {name, tag, kText, kMap}; }
constexpr WireMember amounts(std::string_view name, std::uint32_t tag) { return {name, tag, kQuantity, kMap}; }
constexpr WireMember number(std::string_view name, std::uint32_t tag) { return {name, tag, kNumber}; }
constexpr WireMember boolean(std::string_view name, std::uint32_t tag) { return {name, tag, kBoolean}; }
constexpr WireMember time(std::string_view name, std::uint32_t tag) { return {name, tag, kTime}; }
constexpr WireMember one(std::string_view name, std::uint32_t tag, Members members) {
  return {name, tag, kMessage, kOne, members};
}
constexpr WireMember list(std::string_view name, std::uint32_t tag, Members members) {
  return {name, tag, kMessage, kList, members};
}
// A number is complete if it is never given as zero, which the wire would not show.
constexpr WireMember complete(WireMember member) {
  member.is_complete = true;
  return member;
}
constexpr WireMember source(std::string_view name, std::uint32_t tag, Members members) {
  return {name, tag, kMessage, kOne, members, false, 2};
}

constexpr std::array kOwner = {text("kind", 1), text("name", 3), text("uid", 4), text("apiVersion", 5),
                               boolean("controller", 6)};
constexpr std::array kMeta = {text("name", 1),
                              text("generateName", 2),
                              text("namespace", 3),
                              text("uid", 5),
                              text("resourceVersion", 6),
                              number("generation", 7),
                              time("creationTimestamp", 8),
                              time("deletionTimestamp", 9),
                              labels("labels", 11),
                              labels("annotations", 12),
                              list("ownerReferences", 13, kOwner),
                              texts("finalizers", 14)};
constexpr std::array kListMeta = {text("resourceVersion", 2), text("continue", 3), number("remainingItemCount", 4)};

constexpr std::string_view kRequiredTerms = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kPreferredTerms = "preferredDuringSchedulingIgnoredDuringExecution";
constexpr std::array kRequirement = {text("key", 1), text("operator", 2), texts("values", 3)};
constexpr std::array kSelector = {labels("matchLabels", 1), list("matchExpressions", 2, kRequirement)};
constexpr std::array kNodeTerm = {list("matchExpressions", 1, kRequirement), list("matchFields", 2, kRequirement)};
constexpr std::array kNodeSelector = {list("nodeSelectorTerms", 1, kNodeTerm)};
constexpr std::array kPreference = {number("weight", 1), one("preference", 2, kNodeTerm)};
constexpr std::array kNodeAffinity = {one(kRequiredTerms, 1, kNodeSelector), list(kPreferredTerms, 2, kPreference)};
constexpr std::array kPodTerm = {one("labelSelector", 1, kSelector), texts("namespaces", 2), text("topologyKey", 3),
                                 one("namespaceSelector", 4, kSelector)};
constexpr std::array kWeightedTerm = {number("weight", 1), one("podAffinityTerm", 2, kPodTerm)};
constexpr std::array kPodAffinity = {list(kRequiredTerms, 1, kPodTerm), list(kPreferredTerms, 2, kWeightedTerm)};
constexpr std::array kAffinity = {one("nodeAffinity", 1, kNodeAffinity), one("podAffinity", 2, kPodAffinity),
                                  one("podAntiAffinity", 3, kPodAffinity)};
constexpr std::array kToleration = {text("key", 1), text("operator", 2), text("value", 3), text("effect", 4)};
constexpr std::array kSpread = {number("maxSkew", 1),         text("topologyKey", 2),
                                text("whenUnsatisfiable", 3), one("labelSelector", 4, kSelector),
                                number("minDomains", 5),      text("nodeAffinityPolicy", 6),
                                text("nodeTaintsPolicy", 7),  texts("matchLabelKeys", 8)};

constexpr std::array kNamed = {text("name", 1)};
constexpr std::array kResources = {amounts("limits", 1), amounts("requests", 2)};
constexpr std::array kPort = {number("hostPort", 2), number("containerPort", 3), text("protocol", 4),
                              text("hostIP", 5)};
constexpr std::array kMount = {texts("bindMountOptions", 8)};
constexpr std::array kRestartRule = {text("action", 1)};
constexpr std::array kContainer = {text("name", 1),
                                   text("image", 2),
                                   list("ports", 6, kPort),
                                   one("resources", 8, kResources),
                                   list("volumeMounts", 9, kMount),
                                   text("restartPolicy", 24),
                                   list("restartPolicyRules", 25, kRestartRule)};

// Every kind of disk is asked for the same members.
constexpr auto disk(WireMember id, std::uint32_t read_only, std::uint32_t driver = 0, std::uint32_t pool = 0,
                    std::uint32_t monitors = 0) {
  return std::array{id, boolean("readOnly", read_only), text("driver", driver), text("pool", pool),
                    texts("monitors", monitors)};
}
constexpr std::array kGceDisk = disk(text("pdName", 1), 4);
constexpr std::array kAwsDisk = disk(text("volumeID", 1), 4);
constexpr std::array kIscsiDisk = disk(text("iqn", 2), 6);
constexpr std::array kRbdDisk = disk(text("image", 2), 8, 0, 4, 1);
constexpr std::array kCinderOrPortworxDisk = disk(text("volumeID", 1), 3);
constexpr std::array kAzureDisk = disk(text("diskURI", 2), 5);
constexpr std::array kCsiDisk = disk(text("volumeHandle", 0), 2, 1);
constexpr std::array kScratch = {text("medium", 1)};
constexpr std::array kVolumeClaim = {text("claimName", 1)};
constexpr std::array kVolumeImage = {text("reference", 1)};
constexpr std::array kVolume = {text("name", 1),
                                source("hostPath", 1, {}),
                                source("emptyDir", 2, kScratch),
                                source("gcePersistentDisk", 3, kGceDisk),
                                source("awsElasticBlockStore", 4, kAwsDisk),
                                source("iscsi", 8, kIscsiDisk),
                                source("persistentVolumeClaim", 10, kVolumeClaim),
                                source("rbd", 11, kRbdDisk),
                                source("cinder", 13, kCinderOrPortworxDisk),
                                source("azureDisk", 22, kAzureDisk),
                                source("portworxVolume", 24, kCinderOrPortworxDisk),
                                source("csi", 28, kCsiDisk),
                                source("ephemeral", 29, {}),
                                source("image", 30, kVolumeImage)};

constexpr std::array kPodClaim = {text("name", 1), text("resourceClaimName", 3), text("resourceClaimTemplateName", 4)};
constexpr std::array kSchedulingGroup = {text("podGroupName", 1)};
constexpr std::array kPodSpec = {list("volumes", 1, kVolume),
                                 list("containers", 2, kContainer),
                                 text("restartPolicy", 3),
                                 complete(number("activeDeadlineSeconds", 5)),
                                 labels("nodeSelector", 7),
                                 text("serviceAccountName", 8),
                                 text("nodeName", 10),
                                 boolean("hostNetwork", 11),
                                 one("affinity", 18, kAffinity),
                                 text("schedulerName", 19),
                                 list("initContainers", 20, kContainer),
                                 list("tolerations", 22, kToleration),
                                 text("priorityClassName", 24),
                                 number("priority", 25),
                                 text("runtimeClassName", 29),
                                 text("preemptionPolicy", 31),
                                 amounts("overhead", 32),
                                 list("topologySpreadConstraints", 33, kSpread),
                                 boolean("hostUsers", 37),
                                 list("schedulingGates", 38, kNamed),
                                 complete(list("resourceClaims", 39, kPodClaim)),
                                 one("resources", 40, kResources),
                                 one("schedulingGroup", 43, kSchedulingGroup)};

constexpr std::array kCondition = {text("type", 1),   text("status", 2),  time("lastTransitionTime", 4),
                                   text("reason", 5), text("message", 6), number("observedGeneration", 7)};
constexpr std::array kContainerStatus = {text("name", 1), amounts("allocatedResources", 10),
                                         one("resources", 11, kResources)};
constexpr std::array kClaimStatus = {text("name", 1), text("resourceClaimName", 2)};
constexpr std::array kRequestMapping = {text("containerName", 1), text("resourceName", 2), text("requestName", 3)};
constexpr std::array kExtendedClaimStatus = {complete(list("requestMappings", 1, kRequestMapping)),
                                             text("resourceClaimName", 2)};
constexpr std::array kPodStatus = {text("phase", 1),
                                   list("conditions", 2, kCondition),
                                   time("startTime", 7),
                                   list("containerStatuses", 8, kContainerStatus),
                                   text("qosClass", 9),
                                   list("initContainerStatuses", 10, kContainerStatus),
                                   text("nominatedNodeName", 11),
                                   complete(list("resourceClaimStatuses", 15, kClaimStatus)),
                                   complete(one("extendedResourceClaimStatus", 18, kExtendedClaimStatus)),
                                   amounts("allocatedResources", 19),
                                   one("resources", 20, kResources)};
constexpr std::array kPod = {one("metadata", 1, kMeta), one("spec", 2, kPodSpec), one("status", 3, kPodStatus)};

constexpr std::array kTaint = {text("key", 1), text("value", 2), text("effect", 3)};
constexpr std::array kNodeSpec = {text("providerID", 3), boolean("unschedulable", 4), list("taints", 5, kTaint)};
constexpr std::array kNodeImage = {texts("names", 1), number("sizeBytes", 2)};
constexpr std::array kNodeStatus = {amounts("capacity", 1), amounts("allocatable", 2), list("images", 8, kNodeImage),
                                    texts("declaredFeatures", 14)};
constexpr std::array kNode = {one("metadata", 1, kMeta), one("spec", 2, kNodeSpec), one("status", 3, kNodeStatus)};

constexpr std::array kPodListMembers = {one("metadata", 1, kListMeta), list("items", 2, kPod)};
constexpr std::array kNodeListMembers = {one("metadata", 1, kListMeta), list("items", 2, kNode)};
constexpr std::array kStatusMembers = {one("metadata", 1, kListMeta), text("message", 3), number("code", 6)};
constexpr WireMember kPodList = one("", 0, kPodListMembers);
constexpr WireMember kNodeList = one("", 0, kNodeListMembers);
constexpr WireMember kStatus = one("", 0, kStatusMembers);

// Whether the wire gives the same JSON text as the server would. It does for text, times and what is complete.
bool gives_json_of(const WireMember& object, std::string_view path) {
  const WireMember* member = &object;
  const auto keys = keys_of_path(path);
  for (const std::string_view& key : keys) {
    if (member != &object && member->form != kOne)
      return member->form == kMap && member->type == kText && &key == &keys.back();
    member = member->find(key);
    if (member == nullptr) return false;
  }
  return member->type == kText || member->type == kTime || member->is_complete;
}

}  // namespace
}  // namespace wire

const WireMember* wire_list_type(const Schema& schema, const KindInfo& kind) {
  if (schema.keeps_json || !(kind.is<Pod>() || kind.is<Node>())) return nullptr;
  const WireMember& list = kind.is<Pod>() ? wire::kPodList : wire::kNodeList;
  const auto is_given = [&](const ExtraField& field) { return wire::gives_json_of(*list.find("items"), field.path); };
  return std::ranges::all_of(kind.is<Pod>() ? schema.pod_fields : schema.node_fields, is_given) ? &list : nullptr;
}

const WireMember& wire_status_type() { return wire::kStatus; }

}  // namespace berth
