#include "framework/ledger/grantor.h"

#include <chrono>
#include <memory>
#include <variant>

namespace berth {
namespace {

// News that no Binding waits for is held this long, to share a sync.
constexpr Duration kFlushAfter = std::chrono::milliseconds(100);

}  // namespace

Grantor::Grantor(Scheduler& scheduler, LedgerState stored, Ports ports)
    : scheduler_(scheduler),
      handle_(scheduler.handle()),
      index_(handle_.cluster().index<PolicyIndex>()),
      ledger_(std::move(stored)),
      ports_(std::move(ports)),
      fencer_(handle_) {
  index_.add_listener(this);
  scheduler.add_observer(this);
  scheduler.set_authority(this);
}

bool Grantor::follow(const BatchPtr& batch) {
  const LedgerPosition next{ledger_.position.epoch, ledger_.position.sequence + 1};
  if (stage_ != Stage::kFollowing || (!batch->replaces_all && batch->position != next)) return false;
  ledger_.apply(*batch);
  ports_.store(batch, [this](const absl::Status& outcome) {
    if (!outcome.ok()) fail(outcome);
  });
  return true;
}

bool Grantor::take_over(std::optional<LedgerPosition> committed, std::uint64_t epoch, bool view_is_fresh) {
  if (stage_ != Stage::kFollowing) return false;
  const bool whole =
      committed && committed->epoch == ledger_.position.epoch && committed->sequence <= ledger_.position.sequence;
  stage_ = Stage::kCatchingUp;
  epoch_ = epoch;
  fencer_.set_epoch(epoch);
  if (view_is_fresh) {
    fence_predecessors(whole);
  } else {
    ports_.catch_up([this, whole] { fence_predecessors(whole); });
  }
  return whole;
}

void Grantor::fence_predecessors(bool whole) {
  if (stage_ != Stage::kCatchingUp) return;
  stage_ = Stage::kFencing;
  for (const PodPtr& pod : scheduler_.pending_pods()) {
    const auto grant = ledger_.grants.find(pod->uid);
    if (!whole || (grant != ledger_.grants.end() && grant->second.resource_version == pod->resource_version))
      fencer_.fence(pod);
  }
}

void Grantor::begin_term() {
  LedgerBatch batch = census(index_);
  batch.position = {epoch_, 1};
  LedgerState truth;
  truth.apply(batch);
  const std::vector<std::string> corrections = ledger_.differences_from(truth);
  corrections_ += corrections.size();
  stage_ = Stage::kGranting;
  commit(std::move(batch), {});
  ports_.on_taken_over(corrections);
}

void Grantor::grant(const PodPtr& pod, const std::string& node, std::function<void(absl::Status)> done) {
  waiting_.push_back({pod, node, std::move(done)});
}

void Grantor::after_change(const Change& change) {
  const auto* pod = std::get_if<PodPtr>(&change.object);
  if (pod == nullptr) return;
  fencer_.saw(**pod, change.deleted);
  if (!may_schedule()) return;
  const auto grant = ledger_.grants.find((*pod)->uid);
  if (grant != ledger_.grants.end() && settles(**pod, change.deleted, grant->second.resource_version))
    settled_.insert(grant->first);
}

void Grantor::member_changed(const PolicyBook& book, const Pod& pod) {
  if (may_schedule() && !pod.node_name.empty()) touched_.emplace(book.policy()->key(), pod.uid);
}

void Grantor::on_pause() {
  if (stage_ == Stage::kFencing && fencer_.unsettled() == 0) begin_term();
  if (stage_ != Stage::kStopped) fencer_.send_some();
  if (!may_schedule() || committing_ || !has_news()) return;
  if (!waiting_.empty() || flush_at_ <= handle_.now()) return commit_news();
  if (flush_at_ == kNever) handle_.at(flush_at_ = handle_.now() + kFlushAfter, [] {});
}

void Grantor::commit_news() {
  flush_at_ = kNever;
  LedgerBatch batch{{epoch_, ledger_.position.sequence + 1}, false, {settled_.begin(), settled_.end()}};
  settled_.clear();
  std::vector<Request> requests;
  for (Request& request : std::exchange(waiting_, {})) {
    const Pod& pod = *request.pod;
    const PodPtr current = scheduler_.find_pending(pod.uid);
    if (!current || current->resource_version != pod.resource_version) {
      request.done(absl::AbortedError("the pod has changed"));
      continue;
    }
    batch.grants.push_back({pod.uid, pod.key(), pod.resource_version, request.node, pod.requests(), pod.labels()});
    requests.push_back(std::move(request));
  }
  add_members(batch);
  if (batch.records() != 0) commit(std::move(batch), std::move(requests));
}

void Grantor::add_members(LedgerBatch& batch) {
  if (std::exchange(recount_, false)) {
    for (const auto& [key, member] : ledger_.members) touched_.emplace(member.policy, member.pod_uid);
    for (const LedgerMember& member : census(index_).members) touched_.emplace(member.policy, member.pod_uid);
  }
  for (const auto& [policy, uid] : std::exchange(touched_, {})) {
    const std::size_t slash = policy.find('/');
    const PolicyBook* book = index_.find(policy.substr(0, slash), policy.substr(slash + 1));
    std::optional<LedgerMember> now =
        book != nullptr && book->members().contains(uid) ? ledger_member(*book, book->members().at(uid)) : std::nullopt;
    const auto before = ledger_.members.find(LedgerMember{policy, uid}.key());
    if (now && (before == ledger_.members.end() || before->second != *now)) batch.members.push_back(std::move(*now));
    if (!now && before != ledger_.members.end()) batch.departed.push_back(before->first);
  }
  ledger_.add_counts(batch);
}

void Grantor::commit(LedgerBatch made, std::vector<Request> requests) {
  const auto batch = std::make_shared<const LedgerBatch>(std::move(made));
  ledger_.apply(*batch);
  committing_ = true;
  ports_.publish(batch);
  const auto release = [this, requests = std::make_shared<std::vector<Request>>(std::move(requests))] {
    if (!may_schedule()) return;
    committing_ = false;
    ++commits_;
    for (const Request& request : *requests) request.done(absl::OkStatus());
  };
  ports_.store(batch, [this, batch, release](const absl::Status& outcome) {
    if (!outcome.ok()) return fail(outcome);
    // A successor that lacks a batch without grants only fences more than it must.
    const bool needs_lease = ports_.commit && may_schedule() && (batch->replaces_all || !batch->grants.empty());
    needs_lease ? ports_.commit(batch->position, release) : release();
  });
}

void Grantor::fail(const absl::Status& status) {
  if (std::exchange(stage_, Stage::kStopped) != Stage::kStopped) ports_.on_failure(status);
}

}  // namespace berth
