#include "framework/scan/shard_mirror.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <functional>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kBatchEdits = 2048;
// Past this many unsent edits, the coordinator waits for a late shard until it answers or times out.
constexpr std::size_t kMaxBacklogEdits = 64 * kBatchEdits;

PodId id_of(const Pod& pod) { return TextHash()(pod.uid); }

}  // namespace

ShardMirror::ShardMirror(Cluster& cluster, ShardLink& link)
    : cluster_(cluster),
      link_(link),
      budgets_(cluster.index<BudgetIndex>()),
      attachments_(cluster.index<AttachmentSource>()),
      columns_(cluster, homes_) {
  cluster.index<AttachmentSource>().resend = [this](const Pod& pod, const NodeInfo& node) { queue_update(pod, node); };
}

bool ShardMirror::is_batch_full() const { return queued_edits_ >= kBatchEdits; }

bool ShardMirror::is_any_busy() const { return std::ranges::any_of(progress_, &Progress::is_busy); }

PodRecord ShardMirror::record_of(const Pod& pod, const NodeInfo& node, bool with_limits) {
  const PodShape& shape = *pod.shape;
  PodRecord record{id_of(pod), shape.priority, kNoBudget, pod.started, {pod.shape, &shape.demand}};
  if (budget_coverage_ != 0) {
    if (const BudgetIndex::Ids ids = budgets_.covering(pod.shape); !ids.empty()) record.budget = ids.front();
  }
  if (shape.host_ports.empty() && shape.volumes.empty()) return record;
  PodClaims claims{shape.host_ports};
  if (!shape.volumes.empty() && attachments_.attachments_of) claims.attachments = attachments_.attachments_of(pod);
  for (const Attachment& each : with_limits ? claims.attachments : std::span<const Attachment>()) {
    if (std::ranges::count(claims.attach_limits, each.driver, &NamedAmounts::value_type::first) != 0) continue;
    if (const auto limit = attachments_.limit_of(node, each.driver))
      claims.attach_limits.emplace_back(each.driver, *limit);
  }
  record.claims = std::make_shared<const PodClaims>(std::move(claims));
  return record;
}

// A node without a home needs no edits, since all that is on it will be sent when it gets one.
void ShardMirror::queue(NodeId node, NodeEdit edit) {
  const NodeHomes::Home home = homes_.of(node);
  if (!home.exists()) return;
  edit.row = home.row;
  requests_[home.shard].node_edits.push_back(std::move(edit));
  ++queued_edits_;
}

void ShardMirror::queue_reservation(const Pod& pod, const NodeInfo& node, const Reservation& reservation) {
  const NodeHomes::Home home = homes_.of(node.id);
  if (!home.exists()) return homeless_[node.id].push_back(reservation);
  progress_[home.shard].queued.push_back(reservation);
  queue(node.id, {.type = NodeEdit::Type::kReserve,
                  .number = reservation.ticket,
                  .pod = record_of(pod, node, reservation.checks.attach_limits),
                  .checks = reservation.checks});
}

void ShardMirror::queue_update(const Pod& pod, const NodeInfo& node) {
  if (homes_.of(node.id).exists())
    queue(node.id, {.type = NodeEdit::Type::kUpdatePod, .pod = record_of(pod, node, false)});
}

void ShardMirror::node_changed(const NodeInfo& info) {
  if (!info.node) return remove_node(info.id);
  // Nodes move between shards in order of ID. One that the move has not reached yet gets its shard when it does.
  const bool is_awaited = next_to_move_ && info.id >= *next_to_move_;
  if (!homes_.of(info.id).exists() && !progress_.empty() && !is_awaited)
    homes_.assign(info.id, homes_.rightful_shard(info));
  queue(info.id, {.type = NodeEdit::Type::kSetNode, .number = info.tie_break, .node = info.node});
}

void ShardMirror::remove_node(NodeId node) {
  // The binding cycle notices that the node has gone.
  if (const auto waiting = homeless_.extract(node)) {
    for (const Reservation& reservation : waiting.mapped()) confirm(reservation, true);
  }
  if (!homes_.of(node).exists()) return;
  queue(node, {.type = NodeEdit::Type::kRemoveNode});
  homes_.release(node);
  columns_.node_removed(node);
}

void ShardMirror::expect_reservation(std::uint64_t ticket, const ReservationChecks& checks) {
  expected_ = {ticket, checks};
}

void ShardMirror::pod_added(const Pod& pod, const NodeInfo& node) {
  if (expected_) {
    ++unconfirmed_;
    queue_reservation(pod, node, {expected_->ticket, expected_->checks, node.id, id_of(pod)});
    expected_.reset();
  } else if (homes_.of(node.id).exists()) {
    queue(node.id, {.type = NodeEdit::Type::kAddPod, .pod = record_of(pod, node, false)});
  }
}

void ShardMirror::pod_removed(const Pod& pod, const NodeInfo& node) {
  queue(node.id, {.type = NodeEdit::Type::kRemovePod, .pod = {id_of(pod)}});
}

void ShardMirror::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) {
  if (before.started != after.started) queue_update(after, node);
}

void ShardMirror::nominees_changed(const NodeInfo& node) {
  queue(node.id, {.type = NodeEdit::Type::kNominees, .number = node.nominees.size()});
}

void ShardMirror::confirm(const Reservation& reservation, bool accepted) {
  --unconfirmed_;
  confirmations_.push_back({reservation.ticket, accepted});
  if (!accepted) refusing_nodes_.push_back(reservation.node);
}

std::vector<ShardMirror::Confirmation> ShardMirror::take_confirmations() {
  disputed_nodes_.insert(disputed_nodes_.end(), refusing_nodes_.begin(), refusing_nodes_.end());
  refusing_nodes_.clear();
  // Refusals go first, so that the view is true again before any pod is checked for its grant. Otherwise they keep the
  // order of their cycles, so that nothing depends on how the nodes are divided.
  const auto order = [](const Confirmation& each) { return std::pair(each.accepted, each.ticket); };
  std::ranges::sort(confirmations_, {}, order);
  return std::exchange(confirmations_, {});
}

void ShardMirror::follow_shards() {
  const std::span<const ShardId> shards = link_.refresh();
  if (std::ranges::equal(shards, homes_.shards())) return;
  const std::vector<std::uint32_t> places = homes_.set_shards(shards);
  std::vector<ShardRequest> requests(shards.size());
  std::vector<Progress> progress(shards.size());
  for (std::size_t old = 0; old < places.size(); ++old) {
    if (places[old] != NodeHomes::kNoShard) {
      requests[places[old]] = std::move(requests_[old]);
      progress[places[old]] = std::move(progress_[old]);
      continue;
    }
    for (const auto* list : {&progress_[old].sent, &progress_[old].queued}) {
      for (const Reservation& reservation : *list) {
        // If the node has gone or moved on, nobody is left to check the reservation, so it is refused.
        const bool can_resend = cluster_.node(reservation.node).node && !homes_.of(reservation.node).exists();
        can_resend ? homeless_[reservation.node].push_back(reservation) : confirm(reservation, false);
      }
    }
  }
  requests_ = std::move(requests);
  progress_ = std::move(progress);
  columns_.drop_all(requests_);
  // No shard has a pod yet, so each can go with its budget, and the first census need not send them all again.
  if (places.empty()) budget_coverage_ = budgets_.coverage_revision();
  next_to_move_ = 0;
}

void ShardMirror::move_some_nodes() {
  for (NodeId& id = *next_to_move_; id < cluster_.slots().size(); ++id) {
    if (is_batch_full()) return;
    const NodeInfo& info = cluster_.node(id);
    if (!info.node) continue;
    const std::uint32_t shard = homes_.rightful_shard(info);
    if (homes_.of(id).shard == shard) continue;
    if (homes_.of(id).exists()) remove_node(id);
    homes_.assign(id, shard);
    send_node(info);
    ++moved_;
  }
  next_to_move_.reset();
  if (std::exchange(has_had_shards_, true)) link_.report_moves(moved_, cluster_.node_count());
  moved_ = 0;
}

// Reservations that no node actor has answered go last, so that they are checked against all other pods.
void ShardMirror::send_node(const NodeInfo& info) {
  queue(info.id, {.type = NodeEdit::Type::kSetNode, .number = info.tie_break, .node = info.node});
  if (!info.nominees.empty()) nominees_changed(info);
  std::vector<Reservation> waiting;
  if (auto entry = homeless_.extract(info.id)) waiting = std::move(entry.mapped());
  std::ranges::sort(waiting, {}, &Reservation::ticket);
  std::vector<const Pod*> reserved(waiting.size());
  for (const Pod* pod : info.pods) {
    // A pod that was rolled back and reserved again has several, and the last one counts.
    const auto last = waiting.empty() || !pod->node_name.empty()
                          ? waiting.rend()
                          : std::ranges::find(waiting.rbegin(), waiting.rend(), id_of(*pod), &Reservation::pod);
    if (last != waiting.rend()) {
      reserved[waiting.rend() - last - 1] = pod;
    } else {
      queue(info.id, {.type = NodeEdit::Type::kAddPod, .pod = record_of(*pod, info, false)});
    }
  }
  for (std::size_t i = 0; i < waiting.size(); ++i)
    reserved[i] != nullptr ? queue_reservation(*reserved[i], info, waiting[i]) : confirm(waiting[i], true);
}

void ShardMirror::update_budgets() {
  const std::uint64_t known = std::exchange(budget_coverage_, budgets_.coverage_revision());
  if (known == budget_coverage_) return;
  cluster_.for_each_node([&](const NodeInfo& node) {
    for (const Pod* pod : node.pods) {
      if (budgets_.coverage_revision(pod->ns()) <= known) continue;
      if (known != 0 || !budgets_.covering(pod->shape).empty()) queue_update(*pod, node);
    }
    if (is_batch_full()) flush();
  });
}

// A refused pod may have been bound to the node all the same, and the refusal may rest on attachments that have been
// resolved differently since. So the node actor is told again what is on its node.
void ShardMirror::resend_disputed_nodes() {
  std::ranges::sort(disputed_nodes_);
  disputed_nodes_.erase(std::unique(disputed_nodes_.begin(), disputed_nodes_.end()), disputed_nodes_.end());
  for (const NodeId id : std::exchange(disputed_nodes_, {})) {
    for (const Pod* pod : cluster_.node(id).pods) queue_update(*pod, cluster_.node(id));
  }
}

void ShardMirror::flush() { exchange(nullptr); }

std::optional<ShardMirror::Replies> ShardMirror::scan(std::span<const SearchPtr> searches) {
  const Question question{searches};
  return exchange(&question);
}

std::optional<ShardMirror::Replies> ShardMirror::census(const SearchPtr& search, std::int32_t priority,
                                                        std::uint32_t offers_per_class) {
  update_budgets();
  const Query& query = *search->query;
  CensusQuery census{query.room, query.reject_by, priority, budgets_.exhausted(), offers_per_class};
  for (std::size_t i = 0; i < search->filter_groupings; ++i) census.columns.push_back(query.group_by[i]);
  const Question question{{&search, 1}, std::make_shared<const CensusQuery>(std::move(census))};
  return exchange(&question);
}

std::optional<ShardMirror::Replies> ShardMirror::exchange(const Question* question) {
  follow_shards();
  if (is_any_busy()) collect();
  if (question != nullptr && (is_any_busy() || !refusing_nodes_.empty())) return std::nullopt;
  resend_disputed_nodes();
  while (true) {
    if (next_to_move_ && !is_any_busy()) move_some_nodes();
    const bool asks = question != nullptr && !next_to_move_;
    if (asks) ask(*question);
    send_and_wait();
    Replies replies = collect();
    if (is_any_busy()) {
      // A shard is late, or has failed and must be replaced.
      follow_shards();
      const auto is_far_behind = [](const ShardRequest& each) { return each.node_edits.size() > kMaxBacklogEdits; };
      if (is_any_busy() && (question != nullptr || std::ranges::none_of(requests_, is_far_behind))) return std::nullopt;
    } else if (asks && refusing_nodes_.empty()) {
      name_nodes(replies);
      return replies;
    } else if (asks ||
               (question == nullptr && !next_to_move_ && std::ranges::all_of(requests_, &ShardRequest::empty))) {
      return std::nullopt;
    }
  }
}

void ShardMirror::ask(const Question& question) {
  columns_.prepare(question.searches, requests_);
  for (ShardRequest& request : requests_) {
    request.census = question.census;
    if (question.census) continue;
    for (const SearchPtr& search : question.searches) request.scans.push_back({search->query, search->rows_per_group});
  }
}

void ShardMirror::send_and_wait() {
  queued_edits_ = 0;
  absl::InlinedVector<std::size_t, 8> awaited;
  for (std::size_t shard = 0; shard < requests_.size(); ++shard) {
    Progress& progress = progress_[shard];
    if (progress.is_busy ? requests_[shard].node_edits.size() <= kMaxBacklogEdits : requests_[shard].empty()) continue;
    awaited.push_back(shard);
    if (std::exchange(progress.is_busy, true)) continue;
    progress.sent.swap(progress.queued);
    const std::size_t edits = requests_[shard].node_edits.size();
    link_.send(shard, std::exchange(requests_[shard], {}));
    requests_[shard].node_edits.reserve(std::min(edits, kBatchEdits));  // The next batch is likely to be as large.
  }
  if (!awaited.empty()) link_.wait_for({awaited.data(), awaited.size()});
}

ShardMirror::Replies ShardMirror::collect() {
  Replies replies(progress_.size());
  for (std::size_t shard = 0; shard < progress_.size(); ++shard) {
    Progress& progress = progress_[shard];
    std::optional<ShardReply> reply = progress.is_busy ? link_.take_reply(shard) : std::nullopt;
    if (!reply) continue;
    progress.is_busy = false;
    std::ranges::sort(reply->refused);
    for (const Reservation& each : progress.sent)
      confirm(each, !std::ranges::binary_search(reply->refused, each.ticket));
    progress.sent.clear();
    replies[shard] = std::move(*reply);
  }
  return replies;
}

void ShardMirror::name_nodes(Replies& replies) const {
  for (std::size_t shard = 0; shard < replies.size(); ++shard) {
    for (ScanAnswer& answer : replies[shard].answers) {
      for (RankedRow& best : answer.best) best.row = homes_.node_at(shard, best.row);
    }
    for (CensusAnswer::Class& each : replies[shard].census.classes) each.sample = homes_.node_at(shard, each.sample);
    for (CensusAnswer::Offer& offer : replies[shard].census.offers) offer.row = homes_.node_at(shard, offer.row);
  }
}

}  // namespace berth
