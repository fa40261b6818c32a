#include "simulation/input/immutable_fields.h"

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "simulation/input/fingerprint.h"

namespace berth::simulation {
namespace {

struct ImmutableField {
  std::string_view kind;
  std::string_view name;      // Under `spec`, if the kind has one.
  std::string_view fallback;  // The default of a field that is text.
};

constexpr auto kImmutableFields = std::to_array<ImmutableField>({
    {"DaemonSet", "selector"},
    {"Deployment", "selector"},
    {"Job", "completionMode", "NonIndexed"},
    {"Job", "selector"},
    {"PersistentVolumeClaim", "accessModes"},
    {"PersistentVolumeClaim", "volumeMode", "Filesystem"},
    {"PriorityClass", "preemptionPolicy", "PreemptLowerPriority"},
    {"PriorityClass", "value"},
    {"ReplicaSet", "selector"},
    {"ResourceQuota", "scopes"},
    {"RuntimeClass", "handler"},
    {"StatefulSet", "podManagementPolicy", "OrderedReady"},
    {"StatefulSet", "selector"},
    {"StatefulSet", "serviceName"},
    {"StorageClass", "provisioner"},
    {"StorageClass", "volumeBindingMode", "Immediate"},
});

// Equal for values that the API server takes to be equal, and for those that differ only in what a dump leaves out.
std::uint64_t digest_of(const Field& value) { return Fingerprint::of(value).without_secrets; }

// The digest of one member of each item, by the item's name.
std::map<std::string, std::uint64_t> digests_by_name(const Field& list, std::string_view member) {
  std::map<std::string, std::uint64_t> digests;
  list.for_each([&](const Field& item) {
    digests[item["name"].text(item["metadata"]["name"].view())] = digest_of(item[member]);
  });
  return digests;
}

void refuse_if(bool is_changed, const Field& field) {
  if (is_changed) field.reject("cannot be changed, so the API server would refuse this");
}

void check_job(const Field& before, const Field& after) {
  const Field was = before["spec"];
  const Field is = after["spec"];
  // A suspended Job's template may be told where to run.
  const Fingerprint pattern = Fingerprint::of(was["template"], before["metadata"]);
  refuse_if(!was["suspend"].boolean() && !pattern.matches(Fingerprint::of(is["template"], after["metadata"])),
            is["template"]);
  refuse_if(was["completionMode"].view() != "Indexed" && was["completions"].int32(1) != is["completions"].int32(1),
            is["completions"]);
}

}  // namespace

void check_immutable_fields(std::string_view kind, const Field& before, const Field& after) {
  const Field was = kind.ends_with("Class") ? before : before["spec"];
  const Field is = kind.ends_with("Class") ? after : after["spec"];
  for (const auto& [own_kind, name, fallback] : kImmutableFields) {
    if (own_kind != kind) continue;
    refuse_if(fallback.empty() ? digest_of(was[name]) != digest_of(is[name])
                               : was[name].view(fallback) != is[name].view(fallback),
              is[name]);
  }
  const auto check_items = [&](std::string_view list, std::string_view member) {
    refuse_if(digests_by_name(was[list], member) != digests_by_name(is[list], member), is[list]);
  };
  if (kind == "Job") check_job(before, after);
  if (kind == "StatefulSet") check_items("volumeClaimTemplates", "spec");
  if (kind == "Pod") check_items("containers", "resources");
  if (kind == "PersistentVolumeClaim" && was["storageClassName"].present())
    refuse_if(was["storageClassName"].view() != is["storageClassName"].view(), is["storageClassName"]);
}

}  // namespace berth::simulation
