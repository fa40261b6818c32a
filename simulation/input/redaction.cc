#include "simulation/input/redaction.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "simulation/input/fingerprint.h"

namespace berth::simulation {
namespace {

// How the annotations begin that Berth's plugins and the simulation read.
constexpr auto kReadAnnotations = std::to_array<std::string_view>({
    "berth.scheduling/",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "controller.kubernetes.io/pod-deletion-cost",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/revision",
    "karpenter.sh/",
    "kubectl.kubernetes.io/restartedAt",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "resource.kubernetes.io/",
    "rollout.argoproj.io/revision",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volcano.sh/preemptable",
    "volcano.sh/task-spec",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
});

// The digest of the object's pod template. Empty if it has none.
std::string template_digest(simdjson::dom::element object, std::string_view kind) {
  simdjson::dom::element found;
  const char* path = kind == "ControllerRevision" ? "/data/spec/template" : "/spec/template";
  if (object.at_pointer(path).get(found) != simdjson::SUCCESS || !found.is_object()) return "";
  return Fingerprint::of(Field(found)).digest();
}

}  // namespace

bool may_hold_secret(std::string_view parent, std::string_view key) {
  if (parent == "annotations")
    return std::ranges::none_of(kReadAnnotations, [&](std::string_view read) { return key.starts_with(read); });
  // The keys of these maps are the user's own.
  if (parent == "labels" || parent == "matchLabels" || parent == "nodeSelector" || parent == "selector" ||
      parent == "attributes" || parent == "capacity" || parent == "counters")
    return false;
  if (key == "value") return parent == "env" || parent == "httpHeaders";
  if (key == "path") return parent == "httpGet";
  if (key == "data") return parent == "devices";
  return key == "message" || key == "command" || key == "args" || key == "managedFields" || key == "parameters" ||
         key == "options" || key == "mountOptions" || key == "volumeAttributes" || key == "attachmentMetadata" ||
         key == "gitRepo" || key == "gmsaCredentialSpec";
}

bool Redactor::keeps(std::string_view parent, std::string_view key) const {
  const auto is_prefix = [&](const std::string& prefix) { return key.starts_with(prefix); };
  return !may_hold_secret(parent, key) || (parent == "annotations" && key != kLastAppliedAnnotation &&
                                           std::ranges::any_of(kept_annotations_, is_prefix));
}

nlohmann::json Redactor::copy_of(simdjson::dom::element value, std::string_view name) const {
  if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
    nlohmann::json copy = nlohmann::json::object();
    for (const auto [key, member] : members) {
      if (keeps(name, key)) copy[std::string(key)] = copy_of(member, key);
    }
    return copy;
  }
  if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
    nlohmann::json copy = nlohmann::json::array();
    for (const simdjson::dom::element item : items) copy.push_back(copy_of(item, name));
    return copy;
  }
  if (std::string_view text; value.get(text) == simdjson::SUCCESS) return text;
  return nlohmann::json::parse(simdjson::minify(value));
}

std::string Redactor::redact(simdjson::dom::element object, std::string_view api_version, std::string_view kind) {
  nlohmann::json copy = copy_of(object, "");
  copy["apiVersion"] = api_version;
  copy["kind"] = kind;
  const auto annotation = [&](std::string_view key) -> nlohmann::json& {
    return copy["metadata"]["annotations"][std::string(key)];
  };
  // `--apply` needs the last applied configuration to know which fields to remove, so it stays, redacted too.
  simdjson::dom::element applied;
  if (std::string_view text; object["metadata"]["annotations"][kLastAppliedAnnotation].get(text) == simdjson::SUCCESS &&
                             parser_.parse(text.data(), text.size()).get(applied) == simdjson::SUCCESS &&
                             applied.is_object())
    annotation(kLastAppliedAnnotation) = copy_of(applied, "").dump();
  if (std::string digest = template_digest(object, kind); !digest.empty())
    annotation(kRedactedAnnotation) = std::move(digest);
  return copy.dump();
}

}  // namespace berth::simulation
