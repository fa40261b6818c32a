#include "cli/explain/subjects.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <string_view>

#include "framework/support/input_error.h"

namespace berth {
namespace {

struct KindSpelling {
  std::string_view kind;
  std::string_view singular;
  std::string_view abbreviation;
};

constexpr std::array<KindSpelling, 8> kKindSpellings = {{{"Pod", "pod", "po"},
                                                         {"Deployment", "deployment", "deploy"},
                                                         {"StatefulSet", "statefulset", "sts"},
                                                         {"DaemonSet", "daemonset", "ds"},
                                                         {"ReplicaSet", "replicaset", "rs"},
                                                         {"ReplicationController", "replicationcontroller", "rc"},
                                                         {"Job", "job", "job"},
                                                         {"PodGroup", "podgroup", "pg"}}};

// Takes what kubectl takes and prints: "deploy", "deployments", "Deployment", "deployment.apps". Empty for other text.
std::string_view kind_spelled(const std::string& text) {
  const std::string word = absl::AsciiStrToLower(text.substr(0, text.find('.')));
  const auto* found = std::ranges::find_if(kKindSpellings, [&](const KindSpelling& each) {
    return word == each.singular || word == each.abbreviation || word == std::string(each.singular) + "s";
  });
  return found != kKindSpellings.end() ? found->kind : "";
}

bool awaits_node(const PodPtr& pod) { return pod->node_name.empty() && !pod->terminating && !pod->finished; }

// By any of the three APIs.
bool is_member_of(const Pod& pod, const std::string& group) {
  const auto says = [](const Labels& labels, std::string_view key, const std::string& wanted) {
    return labels.contains(key) && *labels.find(key) == wanted;
  };
  return says(pod.labels(), "scheduling.x-k8s.io/pod-group", group) ||
         says(pod.annotations, "scheduling.k8s.io/group-name", group) ||
         says(pod.annotations, "scheduling.volcano.sh/group-name", group) ||
         says(pod.shape->fields, "spec.schedulingGroup.podGroupName", '"' + group + '"');
}

bool belongs_to(const Pod& pod, std::string_view kind, const std::string& name) {
  if (kind == "Pod") return pod.name == name;
  if (pod.finished) return false;
  if (kind == "PodGroup") return is_member_of(pod, name);
  const ControllerRef& owner = pod.shape->controller;
  // A Deployment names each of its ReplicaSets after itself and a hash.
  if (kind == "Deployment") return owner.kind == "ReplicaSet" && owner.name.substr(0, owner.name.rfind('-')) == name;
  return owner.kind == kind && owner.name == name;
}

class PodFinder {
 public:
  PodFinder(const std::vector<PodPtr>& pods, const Subjects& subjects) : pods_(pods), namespaces_({subjects.ns}) {
    if (subjects.ns.empty()) namespaces_ = {subjects.context_ns, "default"};
    std::erase(namespaces_, "");
  }

  [[nodiscard]] std::vector<PodPtr> named(const std::string& text) const {
    const std::vector<std::string> parts = absl::StrSplit(text, '/');
    const std::string& name = parts.back();
    if (parts.size() == 1) return require(namespaces_, "Pod", name);
    const std::string_view kind = kind_spelled(parts[parts.size() - 2]);
    // A namespace may be called "jobs", so NAMESPACE/POD comes first.
    if (parts.size() == 2 && (kind.empty() || !find(parts[0], "Pod", name).empty()))
      return require({parts[0]}, "Pod", name);
    if (kind.empty() || parts.size() > 3)
      throw InputError(text + " is neither [NAMESPACE/]POD nor [NAMESPACE/]KIND/NAME");
    return require(parts.size() == 3 ? std::vector{parts[0]} : namespaces_, kind, name);
  }

 private:
  [[nodiscard]] std::vector<PodPtr> find(const std::string& ns, std::string_view kind, const std::string& name) const {
    std::vector<PodPtr> found;
    std::ranges::copy_if(pods_, std::back_inserter(found),
                         [&](const PodPtr& pod) { return pod->ns() == ns && belongs_to(*pod, kind, name); });
    if (std::ranges::any_of(found, awaits_node))
      std::erase_if(found, [](const PodPtr& pod) { return !awaits_node(pod); });
    return found;
  }

  [[nodiscard]] std::vector<PodPtr> require(const std::vector<std::string>& namespaces, std::string_view kind,
                                            const std::string& name) const {
    for (const std::string& ns : namespaces) {
      if (std::vector<PodPtr> found = find(ns, kind, name); !found.empty()) return found;
    }
    const std::string key = namespaces.front() + "/" + name;
    std::string message =
        kind == "Pod" ? "there is no pod " + key : "there is no pod of " + std::string(kind) + " " + key;
    std::set<std::string> others;
    for (const PodPtr& pod : pods_) {
      if (belongs_to(*pod, kind, name)) others.insert(pod->ns());
    }
    if (!others.empty()) message += "; choose its namespace with -n: " + absl::StrJoin(others, ", ");
    throw InputError(message);
  }

  const std::vector<PodPtr>& pods_;
  std::vector<std::string> namespaces_;
};

}  // namespace

std::vector<PodPtr> find_subjects(const std::vector<Object>& objects, const Subjects& subjects) {
  std::vector<PodPtr> pods;
  bool knows_namespace = subjects.ns.empty();
  for (const Object& object : objects) {
    if (PodPtr pod = object_ptr<Pod>(object)) pods.push_back(std::move(pod));
    if (const auto* ns = object_as<Namespace>(&object)) knows_namespace |= ns->name == subjects.ns;
  }
  if (!knows_namespace) throw InputError("there is no namespace " + subjects.ns);
  if (subjects.names.empty()) {
    std::erase_if(pods, [&](const PodPtr& pod) {
      return !awaits_node(pod) || (!subjects.ns.empty() && pod->ns() != subjects.ns);
    });
    return pods;
  }
  const PodFinder finder(pods, subjects);
  std::vector<PodPtr> chosen;
  for (const std::string& name : subjects.names) std::ranges::move(finder.named(name), std::back_inserter(chosen));
  return chosen;
}

}  // namespace berth
