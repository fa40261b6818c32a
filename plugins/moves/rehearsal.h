#pragma once

#include <span>
#include <string>
#include <vector>

#include "framework/profile/trial.h"
#include "plugins/moves/move_plan.h"

namespace berth {

// Plays moves in a Trial, with the filters of each pod's own profile. A copy is independent of the original. It is good
// until the cluster changes.
class Rehearsal {
 public:
  explicit Rehearsal(Handle& handle) : handle_(&handle), trial_(handle.cluster()) {}

  [[nodiscard]] Trial& trial() { return trial_; }
  [[nodiscard]] const Trial& trial() const { return trial_; }
  // Makes a replacement for this scheduler's pod the trial's subject, and returns it.
  const Pod& ask_about(const Pod& pod);
  // Puts that replacement on the node.
  void place_subject(NodeId node) { trial_.place(*replacements_.back(), node); }

  // Each says why a step does not fit, or nothing. A pod that has gone is passed over, and one that is ending only
  // leaves its node.
  std::string play(std::span<const Move> moves);
  std::string play(std::span<const MovePlan::Waiting> waiting);

 private:
  std::string place(const Pod& pod, const std::string& node_name);

  Handle* handle_;
  Trial trial_;
  std::vector<PodPtr> replacements_;
};

}  // namespace berth
