#include "framework/profile/diagnosis.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "framework/plugin/trial_changes.h"

namespace berth {
namespace {

// Nearly always one of a class's first few offers is the best.
constexpr std::uint32_t kFirstOffers = 8;
constexpr std::uint32_t kOffersGrowth = 8;

// The filters run in order. If all before the one that checks room read only the Node, evictions cannot change their
// verdicts, so a node that still lacks room is refused for that.
bool room_is_checked_first(const Profile& profile, const CycleState& state, PluginMask room_filters) {
  if (!std::has_single_bit(room_filters)) return false;
  for (const auto& filter : profile.points().filter) {
    if ((filter.bit & state.skipped_filters) != 0) continue;
    if (filter.bit == room_filters) return true;
    if (filter->reads() != Reads::kNode) return false;
  }
  return false;
}

std::string none_available(std::size_t node_count, const std::string& why) {
  return absl::StrCat("0/", node_count, " nodes are available:", why.empty() ? "" : " ", why, why.empty() ? "" : ".");
}

}  // namespace

void ReasonCounts::add(const Status& status, std::size_t nodes) {
  if (nodes == 0) return;
  for (const std::string& reason : status.reasons()) nodes_by_reason_[reason] += nodes;
}

std::string ReasonCounts::message(std::size_t node_count) const {
  std::vector<std::string> items;
  items.reserve(nodes_by_reason_.size());
  for (const auto& [reason, nodes] : nodes_by_reason_) items.push_back(absl::StrCat(nodes, " ", reason));
  std::ranges::sort(items);  // As text, like kube-scheduler: "11 ..." comes before "4 ...".
  return none_available(node_count, absl::StrJoin(items, ", "));
}

std::size_t Diagnosis::place_of(NodeId node) const {
  if (node < entries_.size() && entries_[node].node == node) return node;
  return std::ranges::find(entries_, node, &Entry::node) - entries_.begin();
}

const std::vector<Diagnosis::Entry>& Diagnosis::entries() const {
  if (!by_class_) return entries_;
  std::vector<Entry>& all = by_class_->all_entries;
  if (!all.empty()) return all;
  for (const NodeInfo& node : by_class_->cluster->slots())
    all.push_back(node.node ? Entry{node.id, by_class_->judge(node.id)} : Entry{});
  return all;
}

std::span<const NodeClass> Diagnosis::classes() const {
  return by_class_ ? std::span(*by_class_->classes) : std::span<const NodeClass>();
}

const Verdict& Diagnosis::verdict_on(NodeId node) const {
  if (by_class_) {
    if (node >= by_class_->cluster->slots().size() || !by_class_->cluster->node(node).node) return rest_;
    const auto [entry, is_new] = by_class_->asked.try_emplace(node);
    if (is_new) entry->second = by_class_->judge(node);
    return entry->second;
  }
  const std::size_t place = place_of(node);
  return place < entries_.size() ? entries_[place].verdict : rest_;
}

void Diagnosis::forget_summaries() {
  summary_.reset();
  message_.clear();
}

void Diagnosis::judge_all(const Cluster& cluster, const Profile& profile, const CycleState& state, const Pod& pod) {
  if (!has_every_entry_) *this = {};
  has_every_entry_ = true;
  const Reads reads = profile.filters_read(state);
  const auto changed = cluster.change_journal().since(position_);
  const bool comparable = changed && reads == reads_ && reads != Reads::kAnything && skipped_ == state.skipped_filters;
  if (comparable && changed->empty() && epoch_ == cluster.epoch()) return;

  const std::span<const TrialChange> tried = trial_changes(state);
  const auto judge = [&](const NodeInfo& node) {
    entries_[node.id] = node.node ? Entry{node.id, profile.filter(state, pod, in_trial(tried, node))} : Entry{};
  };
  entries_.resize(cluster.slots().size());
  if (comparable && is_node_local() && changed->size() < entries_.size()) {
    for (const NodeId id : *changed) judge(cluster.node(id));
  } else {
    if (!comparable) memo = {};
    for (const NodeInfo& node : cluster.slots()) judge(node);
  }
  reads_ = reads;
  skipped_ = state.skipped_filters;
  position_ = cluster.change_journal().end();
  epoch_ = cluster.epoch();
  forget_summaries();
}

bool Diagnosis::ByClass::take_census(std::uint32_t offers) {
  NodeClasses taken = source.take_census(offers);
  if (!taken) return false;
  std::vector<Verdict> judged;
  judged.reserve(taken->size());
  for (const NodeClass& each : *taken) {
    const Verdict& verdict = judged.emplace_back(judge(each.sample));
    if (verdict.status.ok() || (verdict.plugins & source.untold_filters) != 0) return false;
  }
  offers_per_class = offers;
  classes = std::move(taken);
  verdicts = std::move(judged);
  return true;
}

std::optional<Diagnosis::LastingRefusal> Diagnosis::lasting_refusal(std::size_t place) const {
  const ByClass& known = *by_class_;
  const NodeInfo& sample = known.cluster->node(classes()[place].sample);
  bool earlier_filters_pass = true;
  for (const auto& filter : known.profile->points().filter) {
    if ((filter.bit & (known.state.skipped_filters | known.source.room_filters)) != 0) continue;
    const EvictionEffect effect = filter->effect_of_evictions(known.state, *known.pod);
    if (effect == EvictionEffect::kAny) {
      earlier_filters_pass = false;
      continue;
    }
    Status status = filter->filter(known.state, *known.pod, sample);
    if (effect == EvictionEffect::kNone && status.rejected())
      return {
          {{std::move(status), filter.bit}, earlier_filters_pass && (filter.bit & known.source.untold_filters) == 0}};
    earlier_filters_pass &= status.ok();
  }
  return std::nullopt;
}

bool Diagnosis::ask_for_more_offers() const {
  const std::uint32_t offers = by_class_->offers_per_class;
  return offers < by_class_->cluster->node_count() && by_class_->take_census(offers * kOffersGrowth);
}

bool Diagnosis::judge_classes(const Cluster& cluster, const Profile& profile, const CycleState& state,
                              const PodPtr& pod, ClassSource source, std::vector<Entry> outside) {
  const bool agree = room_is_checked_first(profile, state, source.room_filters & ~source.untold_filters);
  ByClass judged{&cluster, &profile, state, pod, std::move(source), agree};
  if (!judged.take_census(kFirstOffers)) return false;
  entries_ = std::move(outside);
  has_every_entry_ = false;
  by_class_ = std::move(judged);
  const Reads reads = profile.filters_read(state);
  if (reads != reads_ || skipped_ != state.skipped_filters) memo = {};
  reads_ = reads;
  skipped_ = state.skipped_filters;
  forget_summaries();
  return true;
}

void Diagnosis::forget_classes() {
  if (!by_class_) return;
  by_class_.reset();
  forget_summaries();
}

void Diagnosis::judge_named(const Cluster& cluster, const Profile& profile, const CycleState& state, const Pod& pod,
                            const Profile::PreFiltered& narrowed) {
  for (const std::string& name : *narrowed.node_names) {
    if (const NodeInfo* node = cluster.find_node(name))
      entries_.push_back({node->id, profile.filter(state, pod, in_trial(trial_changes(state), *node))});
  }
  std::ranges::sort(entries_, {}, &Entry::node);
  rest_ = profile.left_out_by(narrowed.verdict.plugins);
}

void Diagnosis::reject_all(const Cluster& cluster, const Verdict& verdict) {
  rest_ = verdict;
  refused_outright_ = true;
  if (verdict.status.code() != Status::Code::kUnschedulable) return;
  cluster.for_each_node([&](const NodeInfo& node) { entries_.push_back({node.id, verdict}); });
}

void Diagnosis::overrule(NodeId node, Verdict verdict) {
  entries_.at(place_of(node)).verdict = std::move(verdict);
  reads_ = Reads::kAnything;
  forget_summaries();
}

const Diagnosis::Summary& Diagnosis::summary(const Cluster& cluster) const {
  if (summary_) return *summary_;
  Summary& summary = summary_.emplace(Summary{});
  bool anonymous = false;
  const auto note = [&](const Verdict& verdict) {
    if (verdict.status.failed() && summary.error.ok()) summary.error = verdict.status;
    anonymous |= verdict.plugins == 0;
    summary.rejecters |= verdict.plugins;
    summary.retry_at = std::min(summary.retry_at, verdict.status.retry_at());
    summary.skips_backoff |= verdict.status.code() == Status::Code::kPending;
  };
  for (const Entry& entry : entries_) {
    if (entry.node == kNoNode) continue;
    if (entry.verdict.status.ok()) {
      summary.feasible.push_back({&cluster.node(entry.node)});
    } else {
      note(entry.verdict);
    }
  }
  for (std::size_t i = 0; i < classes().size(); ++i) note(class_verdict(i));
  if (!rest_.status.ok()) note(rest_);
  if (anonymous) summary.rejecters = 0;
  return summary;
}

const std::string& Diagnosis::message(const Cluster& cluster) const {
  if (!message_.empty()) return message_;
  if (refused_outright_) return message_ = none_available(cluster.node_count(), rest_.status.message());
  ReasonCounts counts;
  std::size_t judged = 0;
  for (const Entry& entry : entries_) {
    if (entry.node == kNoNode) continue;
    counts.add(entry.verdict.status);
    ++judged;
  }
  for (std::size_t i = 0; i < classes().size(); ++i) {
    counts.add(class_verdict(i).status, classes()[i].count);
    judged += classes()[i].count;
  }
  counts.add(rest_.status, cluster.node_count() - judged);
  return message_ = counts.message(cluster.node_count());
}

}  // namespace berth
