#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "framework/ledger/committer.h"
#include "framework/ledger/inheritance.h"

namespace berth {

// Gathers grants into batches, and lets a Binding go only once its batch is committed. The Committer makes batches
// durable, and the Inheritance deals with former leaders. docs/architecture.md has the protocol. This class and
// all its callbacks run on the scheduler's thread.
class Grantor final : public Authority, public SchedulerObserver {
 public:
  struct Options {
    // See ClusterBackend::catch_up.
    std::function<void(std::function<void()>)> catch_up;
    // Called when cycles begin, with what had to be corrected in the ledger.
    std::function<void(const std::vector<LedgerDifference>&)> on_taken_over;
    bool ignores_unfenceable_pods = false;
  };
  // What a new leader knows of the Bindings that may still land.
  enum class Knowledge : std::uint8_t { kFirstTerm, kWholeLedger, kNoOpenGrants, kGrantedPods, kNothing };
  struct Figures {
    std::uint64_t commits = 0;
    std::uint64_t fences = 0;
    std::uint64_t corrections = 0;
    std::size_t open_grants = 0;
    std::size_t unsettled_fences = 0;
    std::size_t unfenceable_pods = 0;
    Duration commit_age{};  // Of the commit under way.
    bool is_disk_hung = false;
  };

  // Joins the scheduler, which must not have seen a change yet.
  Grantor(Scheduler& scheduler, LedgerState stored, LedgerPorts ports, Options options);

  // As a standby. False if the batch does not follow on from the ledger.
  bool follow(const BatchPtr& batch) { return stage_ == Stage::kFollowing && committer_.follow(batch); }
  // As a standby: what the Lease says now.
  void observe(const Commitment& commitment) {
    inheritance_.see(commitment);
    has_seen_a_term_ = true;
  }
  // Call this once. `committed` is what the Lease said, if anything. The view is fresh if nobody has granted since its
  // first lists began. `made_marker` is Lease::made_marker.
  Knowledge take_over(const std::optional<Commitment>& committed, std::uint64_t epoch, bool view_is_fresh,
                      bool made_marker = false);
  // After `deadline` another replica may lead, so no cycle starts and no pod is evicted until this is called again.
  void set_renew_deadline(Time deadline) { renew_deadline_ = deadline; }
  // Nothing is granted after this.
  void stop() { committer_.stop(); }

  [[nodiscard]] const LedgerState& ledger() const { return committer_.ledger(); }
  [[nodiscard]] Figures figures() const;
  // While the view catches up: the pending pods for which a former leader's Binding may still land.
  [[nodiscard]] std::vector<PodPtr> pods_in_doubt() const;
  // Whether this replica has finished taking over, and has not stopped.
  [[nodiscard]] bool is_granting() const { return stage_ == Stage::kGranting && !committer_.is_stopped(); }
  // Whether everything is committed, and no grant is open but those of pods that cannot be fenced.
  [[nodiscard]] bool is_drained();
  // An error once no Binding or fence has been answered, or the view has not caught up, for a long time. The Lease has
  // its own connection, so it can still be renewed then, and should be given up.
  [[nodiscard]] absl::Status health() const;

  [[nodiscard]] bool may_schedule() const override;
  [[nodiscard]] std::string objection_to(const Pod& pod, const Node& node, const Resources& taken) const override {
    return inheritance_.objection_to(pod, node, taken);
  }
  void grant(std::vector<Assignment> pods, GrantDone done) override;
  void binding_failed(const PodPtr& pod) override { fencer_.fence(pod); }
  void binding_refused(const PodPtr& pod) override;

  void before_change(const Change& change) override;
  void on_bound(const QueuedPod& /*pod*/, const std::string& /*node*/) override { fencer_.note_answer(); }
  void on_pause() override;

 private:
  enum class Stage : std::uint8_t { kFollowing, kCatchingUp, kFencing, kGranting };
  struct Request {
    std::vector<Assignment> pods;
    GrantDone done;
  };
  using Tasks = std::vector<std::function<void()>>;

  void caught_up();
  void begin_term();
  [[nodiscard]] Time next_commit_due();
  void commit_news();
  void add_grants(Request request, LedgerBatch& batch, Tasks& when_committed);
  void add_records(LedgerBatch& batch, Tasks& when_committed);
  void commit(LedgerBatch batch, Tasks when_committed, bool needs_lease);

  Scheduler& scheduler_;
  Handle& handle_;
  Options options_;
  Fencer fencer_;
  Committer committer_;
  Inheritance inheritance_;
  Stage stage_ = Stage::kFollowing;
  Knowledge knowledge_ = Knowledge::kNothing;
  bool has_seen_a_term_ = false;
  bool had_no_records_ = false;
  std::uint64_t epoch_ = 0;
  std::vector<std::string> scheduler_names_;
  Time catching_up_since_{};
  Time renew_deadline_ = kNever;
  std::vector<Request> requests_;
  std::size_t requested_pods_ = 0;
  std::set<std::string> settled_;  // Pod UIDs.
  Time flush_at_ = kNever;
  Time alarm_at_ = kNever;
  Time lease_writes_paid_until_{};  // Each write of the Lease moves this on by the least interval between them.
  std::uint64_t corrections_ = 0;
};

}  // namespace berth
