#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <chrono>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/explain/findings.h"
#include "cli/explain/subjects.h"
#include "cli/inputs.h"
#include "cli/logging.h"
#include "cli/table.h"
#include "framework/json/json_text.h"
#include "framework/support/input_error.h"
#include "kube/client/snapshot.h"

namespace berth {
namespace {

// Examines pods one after another, and a run of replicas only once.
class Examiner {
 public:
  Examiner(Scheduler& scheduler, std::string asked_node, Time now)
      : scheduler_(scheduler), asked_node_(std::move(asked_node)), now_(now) {}

  // Good until the next call.
  const Findings& findings_for(const PodPtr& pod) {
    if (!last_ || !last_->holds_for_replicas || !is_replica(*pod, *last_->explanation.decision.pod))
      last_ = examine(scheduler_, pod, asked_node_, now_);
    return *last_;
  }

 private:
  static bool is_replica(const Pod& pod, const Pod& other) {
    return pod.shape == other.shape && pod.node_name.empty() && pod.nominated_node.empty() &&
           pod.annotations == other.annotations && pod.fields == other.fields &&
           pod.scheduling_gates == other.scheduling_gates;
  }

  Scheduler& scheduler_;
  std::string asked_node_;
  Time now_;
  std::optional<Findings> last_;
};

// Pods of one controller about which there is the same to say are printed once.
void print_as_text(Examiner& examiner, const std::vector<PodPtr>& pods) {
  struct Paragraph {
    std::string first_pod;
    std::string text;
    bool needs_room = false;  // The text names a node, which may not have room for the others too.
    std::size_t others = 0;
  };
  std::vector<Paragraph> paragraphs;
  absl::flat_hash_map<std::pair<std::string, std::string>, std::size_t> positions;
  for (const PodPtr& pod : pods) {
    const ControllerRef& owner = pod->shape->controller;
    const std::string family =
        owner.kind.empty() ? pod->key() : fmt::format("{}/{}/{}", pod->ns(), owner.kind, owner.name);
    const Findings& findings = examiner.findings_for(pod);
    std::string text = findings_to_text(findings);
    const auto [position, is_new] = positions.try_emplace({family, text}, paragraphs.size());
    if (is_new) paragraphs.push_back({pod->key(), std::move(text), !findings.explanation.decision.node.empty()});
    paragraphs[position->second].others += is_new ? 0 : 1;
  }
  if (pods.empty()) std::cout << "No pod is pending.\n\n";
  for (const auto& [first_pod, text, needs_room, others] : paragraphs) {
    std::cout << printable(first_pod);
    if (others != 0)
      std::cout << " (like " << counted(others, "other replica") << (needs_room ? ", each judged alone)" : ")");
    std::cout << text << '\n';
    if (others != 0 && needs_room) std::cout << "  They may not all fit: berth simulate places them together.\n\n";
  }
}

void print_as_json(Examiner& examiner, const std::vector<PodPtr>& pods) {
  for (const PodPtr& pod : pods)
    std::cout << (&pod != pods.data() ? ",\n" : "") << findings_to_json(examiner.findings_for(pod), *pod);
}

// Also settles `config.release` and `subjects.context_ns`.
std::vector<Object> read_objects(const ExplainFlags& flags, const Registry& registry, SchedulerConfig& config,
                                 Subjects& subjects, Time now) {
  if (!flags.files.empty()) {
    config.release = release_for_files(flags.release);
    return load_files(flags.files, registry, config, now);
  }
  const Connection connection = connect_to(flags.kubeconfig, flags.context, flags.release, config);
  subjects.context_ns = connection.ns;
  return read_snapshot(connection, schema_for(registry, config));
}

}  // namespace

int execute(const ExplainFlags& flags, const Registry& registry) {
  SchedulerOptions options = options_from_config(flags.config);
  options.seed = flags.seed;
  options.take_all_pods = true;
  const Time now = std::chrono::system_clock::now();
  Subjects subjects{flags.pods, flags.ns};
  const std::vector<Object> objects = read_objects(flags, registry, options.config, subjects, now);
  const std::vector<PodPtr> pods = find_subjects(objects, subjects);
  const std::string version = fmt::format("1.{}", options.config.release.minor);
  ReadOnlyScheduler read_only(registry, std::move(options), objects, now);
  if (!flags.node.empty() && read_only.cluster().find_node(flags.node) == nullptr)
    throw InputError("there is no node " + flags.node);

  Examiner examiner(read_only.scheduler(), flags.node, now);
  if (flags.json) {
    std::cout << R"({"pods":[)";
    print_as_json(examiner, pods);
    std::cout << fmt::format("],\n\"configuration\":{},\"kubernetesVersion\":\"{}\"}}\n",
                             flags.config.empty() ? "null" : json_string(flags.config), version);
  } else {
    print_as_text(examiner, pods);
    std::cout << fmt::format("Judged as on Kubernetes {}, with {}.\n", version,
                             flags.config.empty()
                                 ? "the default configuration; give --config if your scheduler has its own"
                                 : "the configuration " + printable(flags.config));
  }
  return 0;
}

}  // namespace berth
