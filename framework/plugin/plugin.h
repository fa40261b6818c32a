#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework/cluster/node_info.h"
#include "framework/plugin/cluster_event.h"
#include "framework/plugin/cycle_state.h"
#include "framework/plugin/status.h"

// The extension points. A plugin derives from each one that it serves. All calls and callbacks are on one thread,
// and none may block: what takes time finishes through a `Done`.
namespace berth {

class Diagnosis;
class Planner;

inline constexpr std::int64_t kMaxNodeScore = 100;

// What a plugin's Filter and Score depend on besides the pod's shape. The less, the more results are reused.
enum class Reads : std::uint8_t {
  kNode,         // The Node object.
  kNodeAndPods,  // The NodeInfo.
  // From here on, every node is asked about for every pod, unless the plugin overrides its plan.
  kCluster,   // Anything in the Cluster.
  kAnything,  // Also the pod's own identity, the time or the plugin's own state.
};

// Says that a plugin's may_help is false for any of `events`, unless the pod that the event is about matches one of the
// selectors before or after it. The queue then does not ask.
struct AwaitedPods {
  struct Selector {
    std::vector<std::string> namespaces;  // None stand for all.
    LabelSelector labels;
  };

  EventMask events = 0;  // Pod events only.
  std::vector<Selector> selectors;
};

class Plugin {
 public:
  virtual ~Plugin() = default;

  [[nodiscard]] virtual Reads reads() const { return Reads::kAnything; }
  // The events that may change this plugin's rejection of `pod`; may_help then narrows them. Both are asked about one
  // pod for all of its shape, unless they have volumes or fields of their own. By default every event may help, or
  // none but those of wake_on if that has been called.
  [[nodiscard]] virtual EventMask wake_events(const Pod& /*pod*/) const { return hints_.empty() ? kAnyEvent : 0; }
  [[nodiscard]] virtual bool may_help(const Pod& /*pod*/, const ClusterEvent& /*event*/) const { return true; }
  // Give this if you wake on kPodPlaced, or each placement asks may_help about every pod that you have rejected. It is
  // asked when the pod begins to wait, so whatever changes the answer must also wake the pod.
  [[nodiscard]] virtual AwaitedPods awaited_pods(const Pod& /*pod*/) const { return {}; }

  // For the queue: wake_events and may_help, together with what wake_on and wake_on_annotation have asked for.
  [[nodiscard]] EventMask awaited_events(const Pod& pod) const;
  [[nodiscard]] AwaitedPods awaited_pods_despite_hints(const Pod& pod) const;
  [[nodiscard]] bool is_helped_by(const Pod& pod, const ClusterEvent& event) const;
  [[nodiscard]] bool is_helped_by_annotations(const Pod& before, const Pod& after) const;

 protected:
  // For the constructor. A pod that this plugin has rejected is tried again when an object of kind T comes, changes or
  // goes, and `hint` says that this may help. Either version may be null. Without a hint, any change may help.
  template <class T>
  void wake_on(std::function<bool(const Pod& pod, const T* before, const T* after)> hint = nullptr) {
    const EventMask events = std::is_same_v<T, Pod>    ? kAnyPodEvent
                             : std::is_same_v<T, Node> ? kAnyNodeEvent
                                                       : kAnyEvent & ~(kAnyPodEvent | kAnyNodeEvent);
    hints_.push_back({events, [hint = std::move(hint)](const Pod& pod, const ClusterEvent& event) {
                        const T* before = event.old_value<T>();
                        const T* after = event.new_value<T>();
                        return (before != nullptr || after != nullptr) && (!hint || hint(pod, before, after));
                      }});
  }
  // For the constructor. Such a pod is also tried again when this annotation of its own changes.
  void wake_on_annotation(std::string key) { annotations_.push_back(std::move(key)); }

 private:
  struct Hint {
    EventMask events = 0;
    std::function<bool(const Pod&, const ClusterEvent&)> may_help;
  };

  std::vector<Hint> hints_;
  std::vector<std::string> annotations_;
};

// Picks out some pods. Null picks none.
using PodTest = std::function<bool(const Pod&)>;

// Called once, at once or later.
using Done = std::function<void(Status)>;

class PreEnqueuePlugin : public virtual Plugin {
 public:
  // Anything but success keeps the pod out of the queue until it changes or a wake event arrives.
  virtual Status pre_enqueue(const Pod& pod) = 0;
};

struct QueuedPod {
  PodPtr pod;
  std::uint64_t arrival = 0;  // Rises in the order in which pods entered the queue or last failed.
  int attempts = 0;
  Time first_attempt{};
};

class QueueSortPlugin : public virtual Plugin {
 public:
  // A strict weak order.
  [[nodiscard]] virtual bool goes_before(const QueuedPod& a, const QueuedPod& b) const = 0;
};

struct PreFilterResult {
  PreFilterResult(Status status = {}) : status(std::move(status)) {}  // NOLINT(google-explicit-constructor)

  Status status;
  // If set, only these nodes are evaluated. Several plugins' names are intersected.
  std::optional<std::vector<std::string>> node_names;
};

class PreFilterPlugin : public virtual Plugin {
 public:
  // Skip switches off this plugin's Filter, add_pod and remove_pod for the attempt. Must change nothing but `state`
  // and caches: `explain` calls it too.
  virtual PreFilterResult pre_filter(CycleState& state, const Pod& pod) = 0;
  // A what-if puts `other` on `node`, or takes it off: bring `state` in line. The node need not be the one judged next.
  virtual void add_pod(CycleState& /*state*/, const Pod& /*pod*/, const Pod& /*other*/, const NodeInfo& /*node*/) {}
  virtual void remove_pod(CycleState& /*state*/, const Pod& /*pod*/, const Pod& /*other*/, const NodeInfo& /*node*/) {}
};

// What evicting a node's pods of lower priority can do to a filter's verdict on that node.
enum class EvictionEffect : std::uint8_t {
  kNone,
  kMayHelp,  // A node that passes still does afterwards.
  kAny,
};

class FilterPlugin : public virtual Plugin {
 public:
  // May be called for any nodes, in any order, or not at all where a plan makes it needless.
  virtual Status filter(const CycleState& state, const Pod& pod, const NodeInfo& node) = 0;
  // Says how to filter many nodes at once: see Planner. The default follows reads().
  virtual void plan_filter(const Pod& pod, Planner& planner);
  // Preemption does not try the nodes that a filter with no effect refuses. The default follows reads().
  [[nodiscard]] virtual EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const {
    return reads() == Reads::kNode ? EvictionEffect::kNone : EvictionEffect::kAny;
  }
  // Asked just before the grant, for limits that must be kept against all that was seen while the pod waited in Permit
  // or PreBind. The pod is already counted on `node`. False rolls the reservation back, and the pod is tried again.
  [[nodiscard]] virtual bool still_allows(const Pod& /*pod*/, const NodeInfo& /*node*/) const { return true; }
};

// Ranks feasible nodes strictly: only those of the highest tier are scored, and preemption prefers it too.
// Runs for a plugin whose Filter is enabled and not skipped. Several plugins' tiers compare in filter order.
// The plugin's plan_filter must group nodes so that a group has one tier.
class TierPlugin : public virtual Plugin {
 public:
  [[nodiscard]] virtual std::int64_t tier(const CycleState& state, const Pod& pod, const NodeInfo& node) const = 0;
};

struct PostFilterResult {
  Status status;                              // Success: the pod will fit once the victims have gone.
  std::optional<std::string> nominated_node;  // Empty text clears the nomination; nothing keeps it.
  std::vector<PodPtr> victims;                // The scheduler evicts them, and their dependants.
  // May be null. What the plugin wants to change, whatever the status. The scheduler runs it once it has recorded the
  // failed attempt; `explain` and trials do not.
  std::function<void()> follow_up;
  // As in Proposal::Eviction.
  bool honours_budgets = false;
  std::string eviction_reason;
};

class PostFilterPlugin : public virtual Plugin {
 public:
  // Runs when no node fits, until one plugin succeeds. Changes nothing: `explain` calls it too.
  virtual PostFilterResult post_filter(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis) = 0;
};

// A feasible node, standing for `count` nodes that the plugins' plans cannot tell from it.
struct Candidate {
  const NodeInfo* node = nullptr;
  std::uint32_t count = 1;
};

class PreScorePlugin : public virtual Plugin {
 public:
  // Skip switches off this plugin's Score for the attempt.
  virtual Status pre_score(CycleState& state, const Pod& pod, std::span<const Candidate> candidates) = 0;
};

class ScorePlugin : public virtual Plugin {
 public:
  virtual std::int64_t score(const CycleState& state, const Pod& pod, const NodeInfo& node) = 0;
  // NormalizeScore: brings `scores`, which go with `candidates`, into 0..kMaxNodeScore. A plugin that is planned
  // must give the same answers when nodes of equal raw score are left out.
  virtual Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                           std::span<std::int64_t> /*scores*/) {
    return Status::success();
  }
  // Says how to score many nodes at once: see Planner. The default follows reads().
  virtual void plan_score(const Pod& pod, Planner& planner);
};

class ReservePlugin : public virtual Plugin {
 public:
  // The pod is already on `node` in the Cluster.
  virtual Status reserve(CycleState& state, const Pod& pod, const NodeInfo& node) = 0;
  // Runs, in reverse order, whenever the attempt ends without the pod bound by it. Must tolerate a reserve that never
  // ran, and a node that has gone.
  virtual void unreserve(CycleState& state, const Pod& pod, const std::string& node_name) = 0;
};

struct PermitResult {
  Status status;       // Success allows, a rejection refuses, and Wait keeps the pod for Handle::allow or reject.
  Duration timeout{};  // Of a wait, at most 15 minutes; then the pod is refused.
};

class PermitPlugin : public virtual Plugin {
 public:
  virtual PermitResult permit(CycleState& state, const Pod& pod, const NodeInfo& node) = 0;
};

class PreBindPlugin : public virtual Plugin {
 public:
  // `state` lives until `done` or unreserve, whichever comes first; after unreserve, `done` is ignored.
  virtual void pre_bind(CycleState& state, const PodPtr& pod, const std::string& node_name, Done done) = 0;
};

class BindPlugin : public virtual Plugin {
 public:
  // `pod` is the granted version. Skip passes it to the next plugin. After any failure its room stays reserved until
  // the cluster shows the outcome, unless Status::bind_error says that the Binding was refused.
  virtual void bind(CycleState& state, const PodPtr& pod, const std::string& node_name, Done done) = 0;
};

class PostBindPlugin : public virtual Plugin {
 public:
  virtual void post_bind(CycleState& state, const Pod& pod, const std::string& node_name) = 0;
};

}  // namespace berth
