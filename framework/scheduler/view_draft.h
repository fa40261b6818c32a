#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "framework/plugin/group.h"
#include "framework/scheduler/binding_cycles.h"
#include "framework/scheduler/parts.h"

namespace berth {

// The Draft: it edits the scheduler's view and keeps a log of how to undo each step. Its destructor undoes all that the
// Applier has not kept, so it must not outlive the scheduler's turn.
class ViewDraft final : public Draft {
 public:
  // Attaches to `state` the ExtenderCalls for one question about the pod, if an extender is concerned.
  using AttachCalls = std::function<void(Queue::Entry&, const std::string& question, CycleState& state)>;
  struct Step {
    enum class Type : std::uint8_t { kPlaced, kRemoved, kNominationDropped };

    Type type = Type::kPlaced;
    Cluster::Placement placement;
    const Profile* reserved_with = nullptr;  // Set if its Reserve plugins have run, on `state`.
    CycleState state;
  };

  // Without `attach_calls`, extenders' answers are waited for.
  ViewDraft(Parts parts, const BindingCycles& bindings, AttachCalls attach_calls = nullptr)
      : parts_(parts), cluster_(parts.handle.cluster()), bindings_(bindings), attach_calls_(std::move(attach_calls)) {}
  ViewDraft(const ViewDraft&) = delete;
  ViewDraft& operator=(const ViewDraft&) = delete;
  ~ViewDraft() override { undo_to(0); }

  [[nodiscard]] bool can_place(const Pod& pod) const override;
  [[nodiscard]] bool is_granted(const Pod& pod) const override;
  Fit place(const PodPtr& pod, bool may_preempt) override;
  Status place_on(const PodPtr& pod, const NodeInfo& node) override;
  void remove(const Pod& pod) override;
  void drop_nomination(const Pod& pod) override;
  [[nodiscard]] std::size_t steps() const override { return log_.size(); }
  void undo_to(std::size_t steps) override;

  // Like place_on, for a pod that need not be in the queue. It asks no extender and runs no Reserve plugin.
  Status assume_on(const Profile& profile, const PodPtr& pod, const NodeInfo& node);
  // Puts a pod that has passed its filters on the node, and runs its Reserve plugins.
  Status reserve(const Queue::Entry& entry, CycleState&& state, const NodeInfo& node);
  // Makes all steps final.
  std::vector<Step> keep() { return std::exchange(log_, {}); }

  // What PostFilter plugins wanted to do for the pods that they could not help, unless the proposal finds those a node.
  [[nodiscard]] std::vector<std::function<void()>> follow_ups_beside(const Proposal& proposal) const;
  // The pod whose extenders have not answered yet, if any. Every step after that question has failed.
  [[nodiscard]] const Pod* suspended_by() const { return suspended_by_; }
  // See ExtenderCalls::is_outdated and may_have_missed_changes.
  [[nodiscard]] bool used_outdated_answer() const { return used_outdated_answer_; }
  [[nodiscard]] bool was_refused_by_extender() const { return refused_by_extender_; }
  // What may change the refusals that the draft has met. `plugin` is the group's own.
  [[nodiscard]] Queue::Rejection rejection(PluginMask plugin) const;

 private:
  void attach_calls(Queue::Entry& entry, const std::string& question, CycleState& state) const;
  // False if the draft is now suspended.
  bool note_calls(const Pod& pod, const CycleState& state);
  Status ask_extenders(Queue::Entry& entry, CycleState& state, const NodeInfo& node);
  Fit preempt(const PodPtr& pod, const Profile& profile, PostFilterResult plan);

  Parts parts_;
  Cluster& cluster_;
  const BindingCycles& bindings_;
  AttachCalls attach_calls_;
  std::vector<Step> log_;
  std::map<const Pod*, int> cycles_run_;  // Tells apart the extender calls of a pod that is placed more than once.
  std::map<std::string, std::function<void()>> follow_ups_;  // The first for each pod, by UID.
  const Pod* suspended_by_ = nullptr;
  bool used_outdated_answer_ = false;
  bool refused_by_extender_ = false;
  bool any_event_may_help_ = false;
  Queue::Rejection rejection_;
};

}  // namespace berth
