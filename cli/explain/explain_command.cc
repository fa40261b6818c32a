#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <chrono>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/explain/findings.h"
#include "cli/explain/subjects.h"
#include "cli/inputs.h"
#include "cli/json_writer.h"
#include "cli/logging.h"
#include "cli/table.h"
#include "framework/support/input_error.h"
#include "kube/client/snapshot.h"

namespace berth {
namespace {

// Each costs a request or a pass over the files.
constexpr std::size_t kMostPastDecisions = 20;

// Examines pods one after another, and a run of replicas only once.
class Examiner {
 public:
  Examiner(Scheduler& scheduler, const ExplainFlags& flags, const std::optional<Connection>& connection, Time now)
      : scheduler_(scheduler), flags_(flags), connection_(connection), now_(now) {}

  // Good until the next call.
  const Findings& findings_for(const PodPtr& pod) {
    if (!last_ || !last_->holds_for_replicas || !is_replica(*pod, *last_->explanation.decision.pod))
      last_ = examine(scheduler_, pod, flags_.node, now_);
    if (pod->node_name.empty() || ++bound_pods_ > kMostPastDecisions) return *last_;
    if (!flags_.data_dir.empty()) last_->past = decision_on_disk(*pod, flags_.data_dir);
    if (!last_->past && connection_) last_->past = decision_in_event(*pod, *connection_);
    return *last_;
  }

 private:
  static bool is_replica(const Pod& pod, const Pod& other) {
    return pod.shape == other.shape && pod.node_name.empty() && pod.nominated_node.empty() &&
           pod.annotations == other.annotations && pod.fields == other.fields &&
           pod.scheduling_gates == other.scheduling_gates;
  }

  Scheduler& scheduler_;
  const ExplainFlags& flags_;
  const std::optional<Connection>& connection_;
  Time now_;
  std::size_t bound_pods_ = 0;
  std::optional<Findings> last_;
};

// Pods of one controller about which there is the same to say are printed once.
void print_as_text(Examiner& examiner, const std::vector<PodPtr>& pods, bool all_nodes) {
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
    std::string text = findings_to_text(findings, all_nodes);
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

}  // namespace

int execute(const ExplainFlags& flags, const Registry& registry) {
  if (!flags.data_dir.empty() && !std::filesystem::is_directory(flags.data_dir))
    throw InputError("--data-dir " + flags.data_dir + ": there is no such folder");
  SchedulerOptions options = options_for_questions(flags.config, registry);
  options.seed = flags.seed;
  options.take_all_pods = true;
  const Time now = std::chrono::system_clock::now();
  std::optional<Connection> connection;
  if (flags.files.empty()) {
    connection = connect_to(flags.kubeconfig, flags.context, flags.release, options.config);
  } else {
    options.config.release = release_for_files(flags.release);
  }
  const std::vector<Object> objects = connection ? read_snapshot(*connection, schema_for(registry, options.config))
                                                 : load_files(flags.files, registry, options.config, now);
  const std::vector<PodPtr> pods = find_subjects(objects, {flags.pods, flags.ns, connection ? connection->ns : ""});
  const std::vector<std::string> warnings =
      connection ? absent_leaders(pods, options.config, *connection, now) : std::vector<std::string>();
  const std::string version = fmt::format("1.{}", options.config.release.minor);
  ReadOnlyScheduler read_only(registry, std::move(options), objects, now);
  if (!flags.node.empty() && read_only.cluster().find_node(flags.node) == nullptr)
    throw InputError("there is no node " + flags.node);

  Examiner examiner(read_only.scheduler(), flags, connection, now);
  if (flags.json) {
    JsonWriter writer(std::cout);
    writer.add_list("pods", pods, [&](const PodPtr& pod) {
      return findings_to_json(examiner.findings_for(pod), *pod, flags.all_nodes);
    });
    writer.add("warnings", warnings);
    writer.add("configuration", text_or_null(flags.config));
    writer.add("kubernetesVersion", version);
  } else {
    for (const std::string& warning : warnings) std::cout << printable(warning) << "\n\n";
    print_as_text(examiner, pods, flags.all_nodes);
    std::cout << fmt::format("Judged as on Kubernetes {}, with {}.\n", version,
                             flags.config.empty()
                                 ? "the default configuration; give --config if your scheduler has its own"
                                 : "the configuration " + printable(flags.config));
  }
  return 0;
}

}  // namespace berth
