#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "framework/plugin/plugin.h"
#include "framework/plugin/proposal.h"

// Extension points for pods that belong together. They serve wherever the plugin is enabled, and need no configuration.
namespace berth {

// Works out where several pods would go, each with those before it in place. It is valid during one call of
// GroupPlugin::schedule_group.
//
// A Trial is cheaper for questions about one pod. A draft instead changes the Cluster itself and runs Reserve plugins,
// so that the shards' shortlists stay usable and pods do not pick the same volume or device. Nobody else sees that:
// every step is undone before the scheduler does anything else, so nothing is written and no waiting pod is woken.
class Draft {
 public:
  struct Fit {
    const NodeInfo* node = nullptr;  // Null if the pod was not placed.
    Status refusal;                  // Why not. An error means that the whole attempt should end.
    std::vector<PodPtr> victims;     // They have been removed in the draft, and so have their dependants.
    // How they are to go, for Proposal::Eviction.
    bool honours_budgets = false;
    std::string eviction_reason;
  };

  virtual ~Draft() = default;

  // Whether the pod waits in this scheduler's queue, with no gate, so that it may be placed.
  [[nodiscard]] virtual bool can_place(const Pod& pod) const = 0;
  // Whether an unbound pod has been granted, by this leader or a former one, so that its Binding may be on its way.
  [[nodiscard]] virtual bool is_granted(const Pod& pod) const = 0;

  // Runs the pod's scheduling cycle and puts it on the best node. With `may_preempt`, PostFilter may make the room.
  // If it does not, its follow_up runs should the pod end up refused and without a nomination.
  virtual Fit place(const PodPtr& pod, bool may_preempt) = 0;
  // Puts the pod on this node if the filters and extenders allow it.
  virtual Status place_on(const PodPtr& pod, const NodeInfo& node) = 0;
  // Takes a pod off its node, as if it had ended.
  virtual void remove(const Pod& pod) = 0;
  // Frees the room that the pod's nomination keeps, if it has one.
  virtual void drop_nomination(const Pod& pod) = 0;

  // The number of steps so far, to go back to with undo_to.
  [[nodiscard]] virtual std::size_t steps() const = 0;
  virtual void undo_to(std::size_t steps) = 0;
};

struct GroupResult {
  Proposal proposal;
  // The pods that go on waiting, with `refusal` as their message. They are tried again after an event that this plugin
  // awaits, or that a plugin which refused something in the draft awaits.
  std::vector<PodPtr> refused;
  Status refusal;
  // May be null. What the plugin wants to remember. It runs only if the result is acted on, which `explain` does not.
  std::function<void()> follow_up;
};

// Decides for a set of pods at once, in place of their separate scheduling cycles.
class GroupPlugin : public virtual Plugin {
 public:
  // Whether this plugin decides for the pod. Both this and goes_first are asked about every pod, so they must be quick.
  [[nodiscard]] virtual bool takes(const Pod& pod) const = 0;
  // Whether the pod is tried before all others, whatever their priority. It is asked whenever the pod becomes ready to
  // be tried; Handle::activate has it asked again. If such a pod's Binding fails, it is nominated for that node.
  [[nodiscard]] virtual bool goes_first(const Pod& /*pod*/) const { return false; }
  // A waiting pod that is to be tried before this one, which keeps its place in the queue. It is asked whenever the
  // pod's turn comes, and again after each answer, so it must come to null in the end.
  [[nodiscard]] virtual PodPtr yields_to(const Pod& /*pod*/) { return nullptr; }
  // Runs when it is `pod`'s turn. The result must place or refuse that pod, and may place or refuse any other for which
  // Draft::can_place holds. Like PostFilter, this must change nothing outside `draft`.
  virtual GroupResult schedule_group(const PodPtr& pod, Draft& draft) = 0;
};

// Tells whoever evicts about pods that cannot run without each other, and about rights that go before priority.
class VictimPlugin : public virtual Plugin {
 public:
  // Appends the pods that are useless once `victims` have gone. Each must be on a node. They count as harm done and are
  // evicted too. If one of them is out of the evictor's reach, those victims are not taken.
  virtual void add_dependants(const Pod& /*preemptor*/, std::vector<const Pod*>& /*victims*/) const {}
  // Names the pods with which this one may be lost, such as "PodGroup default/train". Empty if there are none. With it,
  // the search for victims can spare a whole group, no pod preempts its own group, and events can name the group.
  [[nodiscard]] virtual std::string group_of(const Pod& /*pod*/) const { return {}; }
  // The pods over which the preemptor's priority gives it no rights: it neither preempts them nor takes the room of
  // their nominations. The answer may change only with the two pods' shapes and the cluster's epoch.
  [[nodiscard]] virtual PodTest shielded_from(const Pod& /*preemptor*/) const { return nullptr; }
  // The pods, placed or pending, whose room the claimant may take whatever their priority. The plugin's own PostFilter
  // finds the victims, and this tells a GroupPlugin where to let it try. It is good until the cluster changes.
  [[nodiscard]] virtual PodTest claimable_by(const Pod& /*claimant*/) const { return nullptr; }
};

}  // namespace berth
