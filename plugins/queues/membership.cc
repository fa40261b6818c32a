#include "plugins/queues/membership.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "plugins/gangs/pod_group.h"

namespace berth::queues {
namespace {

constexpr std::string_view kQueueField = "metadata.annotations.scheduling.volcano.sh/queue-name";
constexpr std::string_view kPreemptableLabel = "volcano.sh/preemptable";
constexpr std::string_view kPreemptableField = "metadata.annotations.volcano.sh/preemptable";
constexpr std::string_view kVolcanosDefault = "default";

// The field has JSON text. A valid name needs no escapes, and any other text names no queue that exists.
std::string_view text_of_field(const Pod& pod, std::string_view path) {
  const std::string* json = pod.shape->fields.find(path);
  return json != nullptr && json->size() >= 2 ? std::string_view(*json).substr(1, json->size() - 2)
                                              : std::string_view();
}

bool is_labelled_by_kueue(const Pod& pod) {
  return pod.labels().contains("kueue.x-k8s.io/podset") || pod.labels().contains("kueue.x-k8s.io/managed");
}

bool selects_namespaces(const Tree::Queue& queue) {
  return queue.object && (!queue.object->spec.namespaces.empty() || !queue.object->spec.namespace_selector.absent);
}

}  // namespace

Membership::Membership(const Cluster& cluster, const Tree& tree) : cluster_(cluster), tree_(tree) {
  for (QueueId id = 0; id < tree.size(); ++id) {
    if (!tree[id].object) continue;
    for (const std::string& name : tree[id].object->spec.namespaces) listing_[name].push_back(id);
    if (!tree[id].object->spec.namespace_selector.absent) selecting_.push_back(id);
  }
  for (const auto& [name, queues] : listing_) namespaces_[name] = read_namespace(name);
  cluster.for_each<Namespace>(
      [&](const Ptr<Namespace>& each) { namespaces_[each->name] = read_namespace(each->name); });
}

// A list goes before a selector, and that before one which selects everything. Then a queue goes before its ancestors.
Membership::InNamespace Membership::read_namespace(const std::string& name) const {
  InNamespace result;
  const Ptr<Namespace> ns = cluster_.get<Namespace>("", name);
  if (const std::string* named = ns ? ns->annotations.find(kVolcanoQueueAnnotation) : nullptr)
    result.default_name = *named;
  cluster_.for_each_in<LocalQueue>(name, [&](const Ptr<LocalQueue>& /*queue*/) { result.has_kueue = true; });
  std::vector<QueueId> queues;
  if (const auto listed = listing_.find(name); listed != listing_.end()) queues = listed->second;
  for (const bool takes_all : {false, true}) {
    if (!queues.empty()) break;
    result.is_left_over = takes_all;
    std::ranges::copy_if(selecting_, std::back_inserter(queues), [&](QueueId id) {
      const LabelSelector& selector = tree_[id].object->spec.namespace_selector;
      return selector.matches_everything() == takes_all && (takes_all || (ns && selector.matches(ns->labels)));
    });
  }
  if (queues.empty()) return result;
  result.queue = std::ranges::max(queues, {}, [&](QueueId id) { return tree_[id].depth; });
  std::erase_if(queues, [&](QueueId id) { return tree_.is_within(result.queue, id); });
  result.rivals = std::move(queues);
  return result;
}

const Membership::InNamespace& Membership::in_namespace(const std::string& name) const {
  auto found = namespaces_.find(name);
  if (found == namespaces_.end()) found = namespaces_.emplace(name, read_namespace(name)).first;
  found->second.has_been_asked = true;
  return found->second;
}

bool Membership::follow_namespace(const std::string& name) {
  InNamespace now = read_namespace(name);
  InNamespace& known = namespaces_[name];
  now.has_been_asked = known.has_been_asked;
  const bool differs = std::tie(now.queue, now.default_name, now.is_left_over, now.has_kueue) !=
                       std::tie(known.queue, known.default_name, known.is_left_over, known.has_kueue);
  const bool moves_pods = differs && known.has_been_asked;
  known = std::move(now);
  if (!cluster_.get<Namespace>("", name) && !listing_.contains(name)) namespaces_.erase(name);
  return moves_pods;
}

// A pod cannot escape a queue that has picked its namespace, or join one that has named its own members.
Membership::Home Membership::choose(const InNamespace& ns, std::string_view named, bool is_volcanos) const {
  const bool is_chosen = !named.empty() && named != kVolcanosDefault;
  if (!is_chosen && !ns.default_name.empty()) named = ns.default_name;
  if (named.empty() && is_volcanos) named = kVolcanosDefault;
  const QueueId wanted = named.empty() ? kRoot : tree_.find(named);
  QueueId guard = wanted;  // The nearest queue that says who may join.
  while (guard != kRoot && !selects_namespaces(tree_[guard])) guard = tree_[guard].parent;
  const bool is_open_to_it = guard == kRoot && ns.is_left_over;
  if (wanted != kRoot && (guard == ns.queue || is_open_to_it)) return {tree_[wanted].leaf};
  if (ns.queue != kRoot) return {tree_[ns.queue].leaf};
  return {kOutside, named == kVolcanosDefault ? std::string_view() : named};
}

Membership::Home Membership::home_of(const Pod& pod) const {
  const InNamespace& ns = in_namespace(pod.ns());
  std::string_view named = text_of_field(pod, kQueueField);
  const std::optional<gangs::GroupName> in_group =
      pod.shape->fields.empty() ? std::nullopt : gangs::group_named_by(pod);
  const bool has_volcano_group = in_group && in_group->api == gangs::Api::kVolcano;
  if (const auto group = has_volcano_group ? cluster_.get<gangs::VolcanoGroup>(pod.ns(), in_group->name) : nullptr;
      group && !group->spec.queue.empty()) {
    named = group->spec.queue;
  }
  if (const std::string* label = pod.labels().find(kQueueLabel)) named = *label;
  // Anyone can set Kueue's labels, so they count only where Kueue has been set up.
  if (ns.has_kueue && (named.empty() || named == kVolcanosDefault) && is_labelled_by_kueue(pod)) return {};
  return choose(ns, named, has_volcano_group || pod.shape->scheduler_name == "volcano");
}

Membership::Home Membership::home_of_volcano_group(const std::string& ns, std::string_view queue) const {
  return choose(in_namespace(ns), queue, true);
}

std::string Membership::obstacle_at(const Home& home) const {
  if (home.refused.empty()) return tree_[home.leaf].obstacle;
  return fmt::format("queue {} {}", home.refused,
                     tree_.find(home.refused) == kRoot ? "does not exist" : "does not select this namespace");
}

std::map<QueueId, Problem> Membership::conflicts() const {
  std::map<QueueId, Problem> problems;
  for (const auto& [name, ns] : namespaces_) {
    for (const QueueId rival : ns.rivals) {
      std::string message =
          fmt::format("namespace {} is in queue {}, which selects it too", name, tree_[ns.queue].name);
      Problem& known = problems[rival];
      if (known.message.empty() || message < known.message) known = {"NamespaceTaken", std::move(message)};
    }
  }
  return problems;
}

bool opts_out_of_eviction(const Pod& pod) {
  const std::string* label = pod.labels().find(kPreemptableLabel);
  return text_of_field(pod, kPreemptableField) == "false" || (label != nullptr && *label == "false");
}

void add_membership_fields(Registry& registry) {
  for (const std::string_view path : {kQueueField, kPreemptableField})
    registry.read_pod_field(kPluginName, std::string(path));
}

}  // namespace berth::queues
