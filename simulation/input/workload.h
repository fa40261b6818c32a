#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kube/manifest/object_decoder.h"
#include "simulation/input/fingerprint.h"
#include "simulation/input/pod_facts.h"

namespace berth::simulation {

inline constexpr std::string_view kTemplateHashLabel = "pod-template-hash";
inline constexpr std::string_view kRevisionHashLabel = "controller-revision-hash";
inline constexpr const char* kKueueQueueLabel = "kueue.x-k8s.io/queue-name";
// Starts the revision hash of the pods that a simulation creates for a StatefulSet or DaemonSet.
inline constexpr std::string_view kSimulatedRevision = "simulated-";

// A number of pods, or a percentage of some total.
struct CountOrPercent {
  std::int64_t value = 0;
  bool is_percent = false;

  // Throws InputError.
  static CountOrPercent decode(const Field& field, CountOrPercent fallback);
  [[nodiscard]] std::int64_t rounded_down(std::int64_t total) const { return is_percent ? value * total / 100 : value; }
  [[nodiscard]] std::int64_t rounded_up(std::int64_t total) const {
    return is_percent ? (value * total + 99) / 100 : value;
  }
  bool operator==(const CountOrPercent&) const = default;
};

struct PodTemplate {
  Pod pod;  // Before admission, and without a name.
  Ptr<PodFacts> facts;
  Fingerprint fingerprint;
};

// How a changed template reaches the pods.
struct RolloutStrategy {
  enum class Type : std::uint8_t { kRollingUpdate, kRecreate, kOnDelete };

  Type type = Type::kRollingUpdate;
  CountOrPercent max_surge;
  CountOrPercent max_unavailable;
  std::int64_t partition = 0;
  bool is_paused = false;

  bool operator==(const RolloutStrategy&) const = default;
};

// An object whose controller creates pods from a template.
struct Workload final : Details {
  enum class Type : std::uint8_t { kDeployment, kReplicaSet, kStatefulSet, kDaemonSet, kJob, kReplicationController };

  Type type = Type::kDeployment;
  std::string place;  // "FILE:LINE", for messages.
  Time created{};
  bool is_terminating = false;
  ControllerRef controller;
  LabelSelector selector;
  std::int64_t replicas = 0;  // For a Job, the pods that should run now. Not for a DaemonSet.
  RolloutStrategy strategy;
  Ptr<PodTemplate> pod_template;
  // Set if a later copy or --apply has changed the template: the one that the pods of the input were made from.
  Ptr<PodTemplate> former_template;
  // How stored pods differ from their templates. A Deployment holds these for its ReplicaSets.
  Resources injected;  // What containers that are not in the template add to each pod.
  Resources raised;    // The largest requests that something has raised above the template's.

  // A Deployment's ReplicaSet:
  std::int64_t revision = 0;
  std::optional<std::int64_t> desired_replicas;  // The Deployment's, when it last scaled this set.

  // A Job:
  std::string manager;                  // If not empty, another controller runs it.
  std::optional<std::int64_t> retries;  // How many more pods it may lose. None: any number. Negative: it has failed.
  bool replaces_only_ended_pods = false;

  // A StatefulSet:
  std::int64_t first_ordinal = 0;
  bool is_ordered = false;
  std::vector<ClaimTemplate> claim_templates;

  [[nodiscard]] const PodShape& shape() const { return *pod_template->pod.shape; }
  [[nodiscard]] const PodTemplate& input_template() const { return former_template ? *former_template : *pod_template; }
  [[nodiscard]] bool has_revisions() const { return type == Type::kStatefulSet || type == Type::kDaemonSet; }
};

// A past template of a StatefulSet or DaemonSet.
struct ControllerRevision final : Details {
  Fingerprint fingerprint;
};

std::optional<Workload::Type> workload_type(std::string_view api_version, std::string_view kind);
// Nothing unless the annotation is a 32-bit number.
std::optional<std::int64_t> number_in(const Labels& annotations, std::string_view key);
// Whether a ControllerRevision is a StatefulSet's or a DaemonSet's. Other controllers keep any data in theirs.
bool is_template_revision(const Field& revision);
// `object` is of the kind, and has the spec of the type. Throws InputError.
Workload decode_workload(const KindSpec& kind, Workload::Type type, const Field& object, ObjectDecoder& decoder,
                         PodFactsTable& facts);
// Carries over what a new version of a workload cannot know from its manifest.
void inherit(Workload& workload, const Workload& before);

}  // namespace berth::simulation
