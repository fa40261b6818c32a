#include "plugins/gangs/pod_group.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <chrono>

#include "framework/json/field.h"
#include "framework/json/selectors.h"

namespace berth::gangs {
namespace {

constexpr std::string_view kCoschedulingLabel = "scheduling.x-k8s.io/pod-group";
constexpr std::string_view kKubernetesField = "spec.schedulingGroup.podGroupName";
constexpr std::string_view kVolcanoField = "metadata.annotations.scheduling.k8s.io/group-name";
constexpr std::string_view kOtherVolcanoField = "metadata.annotations.scheduling.volcano.sh/group-name";
constexpr std::string_view kTaskField = "metadata.annotations.volcano.sh/task-spec";
constexpr std::string_view kTaskLabel = "volcano.sh/task-spec";
constexpr std::string_view kRequiredTopology = "berth.scheduling/required-topology";
constexpr std::string_view kPreferredTopology = "berth.scheduling/preferred-topology";
constexpr std::string_view kSubGroupSize = "berth.scheduling/sub-group-size";
constexpr std::string_view kSubGroupTopology = "berth.scheduling/sub-group-topology";
constexpr std::size_t kMaxTopologyLevels = 8;

// The field holds JSON text. A valid name needs no escapes, and any other text names no group that exists.
std::string_view name_in(const Labels& fields, std::string_view path) {
  const std::string* json = fields.find(path);
  if (json == nullptr) return {};
  return json->starts_with('"') ? std::string_view(*json).substr(1, json->size() - 2) : std::string_view(*json);
}

std::vector<std::string> labels_in(const Field& annotation) {
  std::vector<std::string> labels = absl::StrSplit(annotation.text(), ',', absl::SkipWhitespace());
  for (std::string& label : labels) {
    absl::StripAsciiWhitespace(&label);
    const auto is_allowed = [](char each) {
      return absl::ascii_isalnum(each) || std::string_view("-_./").find(each) != std::string_view::npos;
    };
    if (!std::ranges::all_of(label, is_allowed))
      annotation.reject("expected node labels, narrowest first and separated by commas");
  }
  if (labels.size() > kMaxTopologyLevels) annotation.reject("at most 8 labels are allowed");
  return labels;
}

void read_sub_group_annotations(const Field& annotations, PodGroup::Spec& spec) {
  const Field size = annotations[kSubGroupSize];
  const Field topology = annotations[kSubGroupTopology];
  if (!size.present() && !topology.present()) return;
  SubGroupPolicy& policy = spec.sub_groups.emplace_back();
  policy.is_by_rank = true;
  policy.topology = labels_in(topology);
  if (!absl::SimpleAtoi(size.text(), &policy.size) || policy.size == 0) size.reject("expected a number of pods");
  if (policy.topology.empty()) topology.reject("expected the node label that a sub-group's nodes must share");
}

// `own_required` is the label that the API's own fields require, if any.
void read_topology(const Field& object, PodGroup::Spec& spec, const std::string& own_required = "") {
  const Field metadata = object["metadata"];
  const Field annotations = metadata["annotations"];
  std::vector<std::string> required = labels_in(annotations[kRequiredTopology]);
  if (!own_required.empty()) {
    // Nothing wider than that label is allowed, so wider ones from the annotation are dropped.
    required.erase(std::ranges::find(required, own_required), required.end());
    required.push_back(own_required);
  }
  spec.topology = labels_in(annotations[kPreferredTopology]);
  spec.topology.erase(std::ranges::find_first_of(spec.topology, required), spec.topology.end());
  spec.first_required = spec.topology.size();
  spec.topology.insert(spec.topology.end(), required.begin(), required.end());
  read_sub_group_annotations(annotations, spec);
}

std::optional<NetworkTopology> read_network(const Field& fields) {
  if (!fields.present()) return std::nullopt;
  return NetworkTopology{fields["mode"].choice({"hard", "soft"}, 0) == 0,
                         std::max(1, fields["highestTierAllowed"].int32(1, 0)), fields["highestTierName"].text()};
}

void read_sub_group_policies(const Field& policies, PodGroup::Spec& spec) {
  std::size_t in_sub_groups = 0;
  policies.for_each([&](const Field& fields) {
    SubGroupPolicy& policy = spec.sub_groups.emplace_back();
    policy.size = fields["subGroupSize"].int32(1, 1);
    policy.selector = decode_label_selector(fields["labelSelector"]);
    policy.label_keys = fields["matchLabelKeys"].texts();
    if (!policy.label_keys.empty()) policy.selector.absent = false;
    policy.network = read_network(fields["networkTopology"]);
    in_sub_groups += policy.size * fields["minSubGroups"].int32(0, 0);
  });
  spec.min_member = std::max(spec.min_member, in_sub_groups);
}

// False if the tier is not known. Berth's own annotations overrule the field.
bool resolve_network(Locality& locality, std::span<const std::string> tiers) {
  if (!locality.network || !locality.topology.empty()) return true;
  const NetworkTopology& network = *locality.network;
  const auto named = std::ranges::find_if(tiers, [&](const std::string& label) {
    return label == network.tier_name || short_name(label) == network.tier_name;
  });
  if (tiers.empty() || (!network.tier_name.empty() && named == tiers.end())) return false;
  const std::size_t highest = network.tier_name.empty() ? network.tier : named - tiers.begin() + 1;
  // Above the last tier there is only the whole cluster.
  const bool is_required = network.is_hard && highest <= tiers.size();
  locality.topology.assign(tiers.begin(), is_required ? tiers.begin() + std::ptrdiff_t(highest) : tiers.end());
  locality.first_required = is_required ? 0 : tiers.size();
  return true;
}

// Volcano's controllers also write the keys of a ResourceQuota here, which repeat the plain ones or are no room.
void read_minimums(const Field& fields, PodGroup::Spec& spec) {
  spec.min_member = fields["minMember"].int32(0, 0);
  fields["minResources"].for_each_member([&](std::string_view name, const Field& amount) {
    if (name.starts_with("limits.") || name.starts_with("count/")) return;
    if (name.starts_with("requests.")) name.remove_prefix(name.find('.') + 1);
    spec.min_resources.set(name, std::max(spec.min_resources.get(name), to_amount(name, amount.quantity())));
  });
}

void read_status(const Field& status, PodGroup& group) {
  group.has_run = status["phase"].view() == "Running";
  if (!group.has_run) return;
  group.succeeded = status["succeeded"].int32(0, 0);
  group.failed = status["failed"].int32(0, 0);
}

// No admission check looks at a group's class, so the system's classes would let anyone evict anything.
void resolve_priority_class(PodGroup::Spec& spec, const Cluster& cluster) {
  if (spec.priority_class.empty()) return;
  const bool is_systems = spec.priority_class.starts_with("system-");
  const Ptr<PriorityClass> found = is_systems ? nullptr : cluster.get<PriorityClass>("", spec.priority_class);
  if (found) return void(spec.precedence = found->precedence);
  spec.unhonoured.push_back(
      std::string("spec.priorityClassName is not honoured: ") +
      (is_systems ? "only a pod can have a system class" : "the class does not exist, or Berth may not read it"));
}

void read_coscheduling(const Field& object, CoschedulingGroup& group) {
  group.api = Api::kCoscheduling;
  const Field fields = object["spec"];
  fields.expect_only("minMember minResources scheduleTimeoutSeconds");
  read_minimums(fields, group.spec);
  if (const std::int32_t seconds = fields["scheduleTimeoutSeconds"].int32(0, 0); seconds > 0)
    group.spec.timeout = std::chrono::seconds(seconds);
  read_topology(object, group.spec);
  read_status(object["status"], group);
}

void read_volcano(const Field& object, VolcanoGroup& group) {
  group.api = Api::kVolcano;
  PodGroup::Spec& spec = group.spec;
  const Field fields = object["spec"];
  fields.expect_only("minMember minTaskMember minResources queue priorityClassName networkTopology subGroupPolicy");
  read_minimums(fields, spec);
  std::size_t in_tasks = 0;
  fields["minTaskMember"].for_each_member([&](std::string_view task, const Field& count) {
    in_tasks += spec.min_task_member[std::string(task)] = count.int32(0, 0);
  });
  // A Job's tasks each default to all their replicas, whatever its own minimum. Volcano then ignores them.
  if (in_tasks > spec.min_member) spec.min_task_member.clear();
  read_topology(object, spec);
  spec.queue = fields["queue"].text();
  group.phase = object["status"]["phase"].text();
  spec.priority_class = fields["priorityClassName"].text();
  spec.network = read_network(fields["networkTopology"]);
  read_sub_group_policies(fields["subGroupPolicy"], spec);
  read_status(object["status"], group);
}

void read_kubernetes(const Field& object, KubernetesGroup& group) {
  group.api = Api::kKubernetes;
  PodGroup::Spec& spec = group.spec;
  const Field fields = object["spec"];
  spec.min_member = fields["schedulingPolicy"]["gang"]["minCount"].int32(0, 0);
  spec.disruption =
      fields["disruptionMode"]["all"].present() ? PodGroup::Disruption::kRest : PodGroup::Disruption::kNothing;
  std::string required;
  fields["schedulingConstraints"]["topology"].for_each([&](const Field& constraint) {
    if (!required.empty()) constraint.reject("only one topology constraint is supported");
    required = constraint["key"].required_text();
  });
  read_topology(object, spec, required);
  spec.priority_class = fields["priorityClassName"].text();
  bool has_claims = false;
  fields["resourceClaims"].for_each([&](const Field& /*claim*/) { has_claims = true; });
  if (has_claims) spec.unhonoured.emplace_back("spec.resourceClaims is not honoured: claims are reserved for each pod");
  object["status"]["conditions"].for_each([&](const Field& condition) {
    group.has_run |= condition["type"].view() == "PodGroupInitiallyScheduled" && condition["status"].view() == "True";
  });
}

template <class T>
void add_group_kind(Registry& registry, Api api, DecodeKind<T> read) {
  KindSpec kind{api_version_of(api), "PodGroup", "podgroups"};
  kind.namespaced = kind.optional = kind.may_be_forbidden = true;
  kind.event_name = "PodGroupChange";
  registry.add_kind<T>({kPluginName}, kind, std::move(read), [](const T& before, const T& after) {
    return before.uid == after.uid && before.spec == after.spec && before.phase == after.phase &&
           before.has_run == after.has_run && before.succeeded == after.succeeded && before.failed == after.failed;
  });
  registry.add_rights(kPluginName,
                      {kind.api_version.substr(0, kind.api_version.find('/')), "podgroups/status", {"patch"}});
}

}  // namespace

const char* api_version_of(Api api) {
  if (api == Api::kCoscheduling) return "scheduling.x-k8s.io/v1alpha1";
  return api == Api::kVolcano ? "scheduling.volcano.sh/v1beta1" : "scheduling.k8s.io/v1beta1";
}

Ptr<PodGroup> as_pod_group(const Object* object) {
  if (const auto* group = find_ptr<CoschedulingGroup>(object)) return *group;
  if (const auto* group = find_ptr<VolcanoGroup>(object)) return *group;
  if (const auto* group = find_ptr<KubernetesGroup>(object)) return *group;
  return nullptr;
}

Ptr<PodGroup> resolved(Ptr<PodGroup> group, const Cluster& cluster, std::span<const std::string> tiers) {
  if (!group->spec.network && group->spec.sub_groups.empty() && group->spec.priority_class.empty()) return group;
  auto copy = std::make_shared<PodGroup>(*group);
  resolve_priority_class(copy->spec, cluster);
  bool is_known = resolve_network(copy->spec, tiers);
  for (SubGroupPolicy& policy : copy->spec.sub_groups) is_known &= resolve_network(policy, tiers);
  if (!is_known) {
    copy->spec.unhonoured.emplace_back(
        "spec.networkTopology is not honoured: list the node label of each tier in the Gangs argument networkTiers");
  }
  return copy;
}

std::optional<GroupName> group_named_by(const Pod& pod) {
  const Labels& fields = pod.shape->fields;
  if (const std::string_view name = name_in(fields, kKubernetesField); !name.empty())
    return GroupName{Api::kKubernetes, name};
  if (const std::string* name = pod.labels().find(kCoschedulingLabel); name != nullptr && !name->empty())
    return GroupName{Api::kCoscheduling, *name};
  for (const std::string_view path : {kVolcanoField, kOtherVolcanoField}) {
    if (const std::string_view name = name_in(fields, path); !name.empty()) return GroupName{Api::kVolcano, name};
  }
  return std::nullopt;
}

std::string_view task_of(const Pod& pod) {
  const std::string_view task = name_in(pod.shape->fields, kTaskField);
  const std::string* label = task.empty() ? pod.labels().find(kTaskLabel) : nullptr;
  return label != nullptr ? *label : task;
}

void add_pod_group_kinds(Registry& registry) {
  add_group_kind<CoschedulingGroup>(registry, Api::kCoscheduling, read_coscheduling);
  add_group_kind<VolcanoGroup>(registry, Api::kVolcano, read_volcano);
  add_group_kind<KubernetesGroup>(registry, Api::kKubernetes, read_kubernetes);
  registry.add_kind<PriorityClass>(
      {kPluginName},
      {.api_version = "scheduling.k8s.io/v1",
       .name = "PriorityClass",
       .resource = "priorityclasses",
       .events = 0,
       .may_be_forbidden = true},
      [](const Field& object, PriorityClass& decoded) {
        decoded.precedence = {object["value"].int32(), object["preemptionPolicy"].view() == "Never"};
      });
  for (const std::string_view path : {kKubernetesField, kVolcanoField, kOtherVolcanoField, kTaskField})
    registry.read_pod_field(kPluginName, std::string(path));
}

}  // namespace berth::gangs
