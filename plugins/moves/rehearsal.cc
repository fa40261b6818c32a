#include "plugins/moves/rehearsal.h"

#include "plugins/moves/replacement.h"

namespace berth {

const Pod& Rehearsal::ask_about(const Pod& pod) {
  const Pod& replacement = *replacements_.emplace_back(replacement_for(pod, handle_->now()));
  trial_.ask_about(*handle_->profile_for(pod), replacement, handle_->now());
  return replacement;
}

std::string Rehearsal::place(const Pod& pod, const std::string& node_name) {
  const NodeInfo* node = handle_->cluster().find_node(node_name);
  if (node == nullptr) return "node " + node_name + " has gone";
  if (handle_->profile_for(pod) == nullptr) return "pod " + pod.key() + " belongs to another scheduler";
  ask_about(pod);
  if (const Status status = trial_.fits(node->id).status; !status.ok())
    return "pod " + pod.key() + " does not fit node " + node_name + ": " + status.message();
  place_subject(node->id);
  return "";
}

std::string Rehearsal::play(std::span<const Move> moves) {
  const Cluster& cluster = handle_->cluster();
  for (const Move& move : moves) {
    const Cluster::Placement* placed = cluster.find_placed(move.pod_uid);
    if (placed == nullptr) continue;
    if (!cluster.node(placed->node).node) return "node " + move.from_node + " has gone";
    trial_.remove(*placed->pod);
    if (placed->pod->terminating) continue;
    if (std::string refusal = place(*placed->pod, move.to_node); !refusal.empty()) return refusal;
  }
  return "";
}

std::string Rehearsal::play(std::span<const MovePlan::Waiting> waiting) {
  for (const auto& [uid, node] : waiting) {
    const PodPtr pod = handle_->find_pending(uid);
    if (!pod) return "a pod no longer waits";
    if (std::string refusal = place(*pod, node); !refusal.empty()) return refusal;
  }
  return "";
}

}  // namespace berth
