#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/handle.h"

namespace berth {

using Warn = std::function<void(const std::string&)>;

// Makes sure that no Binding can land for given versions of pods, by changing the pods, and knows when the view shows
// as much. A fence that fails is repeated with back-off for as long as the pod stays at its version, by turns as an
// annotation and as a status condition. For the scheduler's thread.
class Fencer {
 public:
  Fencer(Handle& handle, Warn warn) : handle_(handle), warn_(std::move(warn)) {}

  // Nonces start with this, which must be new for each term.
  void set_epoch(std::uint64_t epoch) { epoch_ = epoch; }
  void fence(const PodPtr& pod);
  void give_up(const std::string& uid);
  // Takes a change to a pod that the view shows.
  void saw(const Pod& pod, bool deleted);
  void send_some();

  [[nodiscard]] std::size_t unsettled() const { return fences_.size(); }
  // How many of those have failed both ways.
  [[nodiscard]] std::size_t stuck() const { return stuck_; }
  [[nodiscard]] std::vector<PodPtr> unsettled_pods() const;
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  // Since when the API server has answered none of the fences, or kNever.
  [[nodiscard]] Time unanswered_since() const { return fences_.empty() ? kNever : unanswered_since_; }
  // Another write got through.
  void note_answer() { unanswered_since_ = kNever; }

 private:
  struct Fence {
    PodPtr pod;
    int failures = 0;
  };

  // Null if the fence for this version of the pod has ended.
  Fence* find(const Pod& pod);
  void probe(const Pod& like);
  void answered(const PodPtr& pod, const absl::Status& outcome);

  Handle& handle_;
  Warn warn_;
  std::uint64_t epoch_ = 0;
  std::uint64_t sent_ = 0;
  std::size_t under_way_ = 0;
  std::size_t stuck_ = 0;
  Time unanswered_since_ = kNever;
  bool is_probing_ = false;
  std::map<std::string, Fence> fences_;  // By UID.
  std::deque<PodPtr> unsent_;
};

// Whether this sighting shows that a Binding for `resource_version` has landed or never will.
inline bool settles(const Pod& seen, bool deleted, const std::string& resource_version) {
  return deleted || !seen.node_name.empty() || seen.resource_version != resource_version;
}

}  // namespace berth
