#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/plugin/extender.h"

namespace berth {

// The extender calls of one attempt at one pod, and their answers. For the scheduler's thread only.
//
// A cycle never waits. Its first question without an answer starts the call and suspends the attempt. When the answer
// has come, the scheduler runs the whole cycle again on the cluster as it then is, and this time the question is
// answered from memory. Each extender gets each question once, so the attempt ends however much the cluster changes.
// Answers are kept by name, and have no pointer into the cluster.
class ExtenderCalls : public std::enable_shared_from_this<ExtenderCalls> {
 public:
  using Post = std::function<void(std::function<void()>)>;

  // For the cycle and for PostFilter plugins. After each question, check is_suspended(): if it is true, the result
  // means nothing, and a plugin should return Status::wait(). Outside an attempt, as in `explain`, these wait.
  //
  // A nominated node is asked about alone, before all the others; `nomination` marks that question.
  static absl::StatusOr<std::vector<Status>> filter(const CycleState& state, Extender& extender, const Pod& pod,
                                                    std::span<const Candidate> nodes, bool nomination);
  static absl::StatusOr<std::vector<std::int64_t>> prioritize(const CycleState& state, Extender& extender,
                                                              const Pod& pod, std::span<const Candidate> nodes);
  static absl::StatusOr<std::vector<Victims>> preempt(const CycleState& state, Extender& extender, const Pod& pod,
                                                      const std::vector<Victims>& choices);
  [[nodiscard]] static bool is_suspended(const CycleState& state);
  // True if an answer was about other nodes or victims than would be offered now. What is left of it is valid, but
  // if that is nothing, the extenders should be asked afresh.
  [[nodiscard]] static bool is_outdated(const CycleState& state);
  [[nodiscard]] static bool has_refused(const CycleState& state);

  // For the scheduler. `on_answer` runs through `post` after each call, even if this object is gone by then.
  ExtenderCalls(const Cluster& cluster, PodPtr pod, Post post, std::function<void()> on_answer);
  // Attaches to the state of a new run of the cycle. Without `may_call`, a question suspends it and starts no call.
  void begin_run(CycleState& state, bool may_call);
  // The pod is reserved on `node`. If it has to be tried again soon, as when an extender has labelled it, that node
  // counts as accepted without a call.
  void keep_only(const NodeInfo& node, Time now);
  [[nodiscard]] bool still_apply(const Pod& pod, Time now) const;
  // Whether an extender refused something, and the cluster or the pod has changed since the first call.
  [[nodiscard]] bool may_have_missed_changes(const Pod& pod) const;

 private:
  template <class T>
  struct Call {
    absl::flat_hash_map<std::string, std::size_t> offered;  // Each node's place in the question.
    std::optional<absl::StatusOr<std::vector<T>>> answer;
  };
  // What a CycleState keeps of this.
  struct Link {
    std::shared_ptr<ExtenderCalls> calls;
  };

  static ExtenderCalls* of(const CycleState& state);
  template <class T, class Nodes, class Start>
  bool is_answered(Call<T>& call, const Nodes& nodes, Start&& start);
  std::vector<Status> accept_chosen_node(std::span<const Candidate> nodes);

  const Cluster& cluster_;
  PodPtr pod_;
  Post post_;
  std::function<void()> on_answer_;
  std::optional<std::pair<Journal::Position, std::uint64_t>> cluster_when_asked_;
  std::map<std::pair<const Extender*, bool>, Call<Status>> filters_;
  std::map<const Extender*, Call<std::int64_t>> scores_;
  std::map<const Extender*, Call<NamedVictims>> preemptions_;
  std::map<const Extender*, std::vector<NamedVictims>> offered_victims_;
  std::string chosen_node_;
  Time expires_ = kNever;
  // These describe the current run.
  bool may_call_ = true;
  bool suspended_ = false;
  bool outdated_ = false;
  bool refused_ = false;
};

}  // namespace berth
