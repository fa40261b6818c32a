#include "framework/ledger/grantor.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>
#include <variant>

#include "framework/ledger/bound_pods.h"
#include "framework/scheduler/record_table.h"
#include "framework/scheduler/tallies.h"

namespace berth {
namespace {

// News that nothing waits for is kept back this long, to share a sync.
constexpr Duration kFlushAfter = std::chrono::milliseconds(100);
// A steady trickle of pods shares one write of the Lease in each interval. A few writes after a pause wait for nothing,
// and neither does a batch that is large already.
constexpr Duration kLeaseWriteInterval = std::chrono::milliseconds(100);
constexpr int kLeaseWriteBurst = 4;
constexpr std::size_t kLargeBatch = 64;
constexpr Duration kCutOffAfter = std::chrono::minutes(2);
// Listing the largest clusters takes minutes.
constexpr Duration kLongestCatchUp = std::chrono::minutes(20);

}  // namespace

Grantor::Grantor(Scheduler& scheduler, LedgerState stored, LedgerPorts ports, Options options)
    : scheduler_(scheduler),
      handle_(scheduler.handle()),
      options_(std::move(options)),
      fencer_(handle_, ports.warn),
      committer_(handle_, std::move(stored), std::move(ports)),
      inheritance_(scheduler, fencer_, options_.ignores_unfenceable_pods) {
  scheduler.add_observer(this);
  scheduler.set_authority(this);
}

Grantor::Knowledge Grantor::take_over(const std::optional<Commitment>& committed, std::uint64_t epoch,
                                      bool view_is_fresh, bool made_marker) {
  BERTH_CHECK(stage_ == Stage::kFollowing);
  if (committed) {
    const LedgerPosition own = ledger().position;
    const bool is_whole = committed->position.epoch == own.epoch && committed->position.sequence <= own.sequence;
    knowledge_ = is_whole                    ? Knowledge::kWholeLedger
                 : committed->no_open_grants ? Knowledge::kNoOpenGrants
                 : committed->granted_pods   ? Knowledge::kGrantedPods
                                             : Knowledge::kNothing;
    had_no_records_ = !is_whole && committed->no_records;
    inheritance_.see(*committed);
    if (!is_whole) inheritance_.confine_to(*committed);
  } else if (made_marker && !has_seen_a_term_ && ledger().position.epoch == 0) {
    knowledge_ = Knowledge::kFirstTerm;
    had_no_records_ = true;
  }
  stage_ = Stage::kCatchingUp;
  catching_up_since_ = handle_.now();
  epoch_ = epoch;
  fencer_.set_epoch(epoch);
  view_is_fresh ? caught_up() : options_.catch_up([this] { caught_up(); });
  return knowledge_;
}

std::vector<PodPtr> Grantor::pods_in_doubt() const {
  if (knowledge_ == Knowledge::kFirstTerm || knowledge_ == Knowledge::kNoOpenGrants) return {};
  return inheritance_.pods_in_doubt(ledger(), knowledge_ == Knowledge::kWholeLedger);
}

void Grantor::caught_up() {
  stage_ = Stage::kFencing;
  if (knowledge_ == Knowledge::kGrantedPods || knowledge_ == Knowledge::kNothing)
    inheritance_.fence_pending_pods(ledger());
}

void Grantor::begin_term() {
  BERTH_CHECK(epoch_ != 0);
  const bool is_whole = knowledge_ == Knowledge::kWholeLedger;
  const bool was_written = ledger().position.epoch != 0;
  // A whole ledger is only corrected, which spares writing all its bound pods again before the first Binding.
  LedgerBatch batch{{epoch_, 1}, !is_whole || !was_written};
  strand_pods_without_node(scheduler_, ledger());
  std::map<std::string, BoundPod> bound_pods = count_bound_pods(scheduler_);
  const auto corrections = was_written ? ledger().differences_from(bound_pods) : std::vector<LedgerDifference>();
  corrections_ += corrections.size();
  if (batch.replaces_all) {
    for (auto& [uid, bound_pod] : bound_pods) batch.bound_pods.push_back(std::move(bound_pod));
  } else {
    for (const auto& [uid, grant] : ledger().grants) batch.settled.push_back(uid);
    for (const auto& [bound_pod, is_in_ledger] : corrections)
      is_in_ledger ? batch.departed.push_back(bound_pod.pod_uid) : batch.bound_pods.push_back(bound_pod);
  }
  batch.grants = is_whole ? inheritance_.take_on(ledger().grants) : inheritance_.take_on({});
  std::set<std::string> names = inheritance_.scheduler_names();
  for (const auto& profile : scheduler_.profiles()) names.insert(profile->name());
  scheduler_names_.assign(names.begin(), names.end());
  stage_ = Stage::kGranting;

  RecordTable& records = scheduler_.records();
  records.take_over(had_no_records_ ? RecordMap() : ledger().records, is_whole || had_no_records_);
  Tasks when_committed;
  add_records(batch, when_committed);
  if (batch.replaces_all) batch.records.assign(records.all().begin(), records.all().end());
  commit(std::move(batch), std::move(when_committed), true);
  options_.on_taken_over(corrections);
}

bool Grantor::may_schedule() const {
  const bool waits_for_disk = committer_.is_disk_hung() && !committer_.has_lease();
  return is_granting() && handle_.now() <= renew_deadline_ && !waits_for_disk;
}

bool Grantor::is_drained() {
  return committer_.busy_since() == kNever && next_commit_due() == kNever && ledger().grants.size() <= fencer_.stuck();
}

absl::Status Grantor::health() const {
  if (stage_ == Stage::kCatchingUp && handle_.now() > catching_up_since_ + kLongestCatchUp)
    return absl::UnavailableError("some kind has not been listed in the 20 minutes since the Lease was won");
  if (fencer_.unanswered_since() > handle_.now() - kCutOffAfter) return absl::OkStatus();
  return absl::UnavailableError("the API server has answered no Binding and no fence for two minutes");
}

Grantor::Figures Grantor::figures() const {
  const Time since = committer_.busy_since();
  return {committer_.commits(),
          fencer_.sent(),
          corrections_,
          ledger().grants.size() + requested_pods_,
          fencer_.unsettled(),
          fencer_.stuck(),
          since == kNever ? Duration() : handle_.now() - since,
          committer_.is_disk_hung()};
}

void Grantor::grant(std::vector<Assignment> pods, GrantDone done) {
  BERTH_CHECK(stage_ == Stage::kGranting);
  requested_pods_ += pods.size();
  requests_.push_back({std::move(pods), std::move(done)});
}

void Grantor::binding_refused(const PodPtr& pod) {
  fencer_.note_answer();
  if (ledger().grants.contains(pod->uid)) settled_.insert(pod->uid);
}

void Grantor::before_change(const Change& change) {
  const auto* pod = std::get_if<PodPtr>(&change.object);
  if (pod == nullptr) return;
  fencer_.saw(**pod, change.deleted);
  inheritance_.see(*pod, change.deleted);
  if (!is_granting()) return;
  const auto grant = ledger().grants.find((*pod)->uid);
  if (grant != ledger().grants.end() && settles(**pod, change.deleted, grant->second.resource_version))
    settled_.insert(grant->first);
}

Time Grantor::next_commit_due() {
  if (!requests_.empty() || !scheduler_.records().uncommitted().empty()) {
    if (!committer_.has_lease() || requested_pods_ >= kLargeBatch) return handle_.now();
    return lease_writes_paid_until_ - kLeaseWriteInterval * (kLeaseWriteBurst - 1);
  }
  if (settled_.empty() && !scheduler_.tallies().has_changes()) return kNever;
  return flush_at_ = std::min(flush_at_, handle_.now() + kFlushAfter);
}

void Grantor::on_pause() {
  if (committer_.is_stopped()) return;
  if (stage_ == Stage::kFencing && inheritance_.has_fenced()) begin_term();
  fencer_.send_some();
  if (!is_granting() || committer_.busy_since() != kNever) return;
  const Time due = next_commit_due();
  if (due <= handle_.now()) return commit_news();
  if (due == kNever) return committer_.report_if_settled();
  if (std::exchange(alarm_at_, due) != due) handle_.at(due, [] {});
}

void Grantor::commit_news() {
  flush_at_ = kNever;
  LedgerBatch batch{{epoch_, ledger().position.sequence + 1}, false, {settled_.begin(), settled_.end()}};
  settled_.clear();
  requested_pods_ = 0;
  Tasks when_committed;
  for (Request& request : std::exchange(requests_, {})) add_grants(std::move(request), batch, when_committed);
  add_records(batch, when_committed);
  add_changed_bound_pods(scheduler_, ledger(), batch);
  // A successor that lacks a batch of only settlements and bound pods finds the same facts in the cluster.
  const bool needs_lease = !when_committed.empty() || !batch.records.empty() || !batch.erased.empty();
  if (needs_lease || batch.size() != 0) commit(std::move(batch), std::move(when_committed), needs_lease);
}

// Grants the latest versions, which leaves a pod that changes often the least time to change again.
void Grantor::add_grants(Request request, LedgerBatch& batch, Tasks& when_committed) {
  std::vector<PodPtr> versions;
  for (const Assignment& each : request.pods) {
    const PodPtr& latest = versions.emplace_back(scheduler_.find_pending(each.pod->uid));
    if (!latest || !has_same_shape(*latest, *each.pod)) return request.done(absl::AbortedError("a pod has changed"));
  }
  for (std::size_t i = 0; i < versions.size(); ++i) {
    const Pod& pod = *versions[i];
    BERTH_CHECK(pod.node_name.empty() && !request.pods[i].node.empty());
    batch.grants.push_back({pod.uid, pod.key(), pod.resource_version, std::move(request.pods[i].node), pod.requests(),
                            scheduler_.tallies().holds_of(pod.uid)});
  }
  when_committed.emplace_back([done = std::move(request.done), versions = std::move(versions)] { done(versions); });
}

void Grantor::add_records(LedgerBatch& batch, Tasks& when_committed) {
  RecordTable& records = scheduler_.records();
  RecordTable::Uncommitted edits = records.take_uncommitted();
  for (const std::string& key : edits.keys) {
    if (const std::string* value = records.find(key)) {
      batch.records.emplace_back(key, *value);
    } else {
      batch.erased.push_back(key);
    }
  }
  std::ranges::move(edits.tasks, std::back_inserter(when_committed));
}

void Grantor::commit(LedgerBatch batch, Tasks when_committed, bool needs_lease) {
  std::optional<Commitment> commitment;
  if (needs_lease) {
    commitment = {batch.position, false, scheduler_.records().all().empty(), scheduler_names_};
    const Time paid = std::max(lease_writes_paid_until_, handle_.now()) + kLeaseWriteInterval;
    lease_writes_paid_until_ = std::min(paid, handle_.now() + kLeaseWriteInterval * kLeaseWriteBurst);
  }
  committer_.commit(std::move(batch), std::move(commitment), [tasks = std::move(when_committed)] {
    for (const auto& task : tasks) task();
  });
}

}  // namespace berth
