#include "framework/scan/scanner.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <span>
#include <utility>

#include "framework/plugin/rank.h"
#include "framework/scan/census_merge.h"

namespace berth {
namespace {

constexpr std::size_t kMaxLive = 2 * Scanner::kLookAhead;
constexpr std::size_t kMaxCensuses = 512;

NamedAmounts most_free_in(const ShardMirror::Replies& replies, NamedAmounts resources) {
  for (std::size_t i = 0; i < resources.size(); ++i) {
    resources[i].second = 0;
    for (const ShardReply& reply : replies)
      resources[i].second = std::max(resources[i].second, reply.census.most_free[i]);
  }
  return resources;
}

}  // namespace

std::vector<Scanner::Live>::iterator Scanner::find(const SearchPtr& search) {
  return std::ranges::find_if(live_, [&](const Live& live) { return live.shortlist->search() == search; });
}

const std::vector<Finalist>* Scanner::finalists(const SearchPtr& search, const Upcoming& upcoming) {
  if (ceiling_.rules_out(search->query->room)) {
    finalists_.clear();
    runners_up_.clear();
    return &finalists_;
  }
  enter_returned_node();
  auto live = find(search);
  if (live == live_.end() || !live->shortlist->is_current() || !live->shortlist->find_finalists(finalists_)) {
    if (live != live_.end()) {
      // The list has run dry, so the next is longer. Past a sixteenth of the nodes, keeping it costs more than a scan.
      const std::size_t most = std::max<std::size_t>(512, cluster_.node_count() / 16);
      if (!live->for_one_pod) search->rows_per_group = std::min(most, std::size_t{search->rows_per_group} * 4);
      live_.erase(live);
    }
    if (!fetch(search, upcoming)) return nullptr;
    live = find(search);
    BERTH_CHECK(live->shortlist->find_finalists(finalists_));
  }
  if (lists_runners_up_) live->shortlist->find_runners_up(runners_up_);
  live->idle_changes = 0;
  if (live->for_one_pod) live_.erase(live);
  return &finalists_;
}

NodeClasses Scanner::census(const SearchPtr& search, std::int32_t priority, std::uint32_t offers_per_class) {
  if (search->query->room.size() > CensusQuery::kMaxResources) return nullptr;
  const std::uint64_t version = cluster_.change_journal().end() + cluster_.index<BudgetIndex>().revision();
  if (std::exchange(censuses_version_, version) != version || censuses_.size() == kMaxCensuses) censuses_.clear();
  KeptCensus& kept = censuses_[{search.get(), priority}];
  if (kept.classes && kept.revision == search->revision() && kept.offers_per_class >= offers_per_class)
    return kept.classes;
  std::optional<ShardMirror::Replies> replies = mirror_->census(search, priority, offers_per_class);
  if (!replies) return nullptr;
  ceiling_.set(most_free_in(*replies, search->query->room));
  kept = {search, search->revision(), offers_per_class,
          std::make_shared<const std::vector<NodeClass>>(merge_censuses(cluster_, *replies, offers_per_class))};
  return kept.classes;
}

bool Scanner::fetch(const SearchPtr& search, const Upcoming& upcoming) {
  std::vector<SearchPtr> window = upcoming();
  std::erase_if(window, [&](const SearchPtr& each) { return ceiling_.rules_out(each->query->room); });
  window.insert(window.begin(), search);
  std::vector<SearchPtr> wanted;
  for (std::size_t place = 0; place < window.size(); ++place) {
    const SearchPtr& each = window[place];
    if (const auto live = find(each); live != live_.end()) {
      live->idle_changes = 0;
    } else if (std::ranges::count(wanted, each) == 0) {
      // Each pod that goes before this one can use up at most one node of its list.
      each->rows_per_group =
          std::max<std::size_t>(each->rows_per_group, place + 2 + (lists_runners_up_ ? Shortlist::kRunnersUp : 0));
      wanted.push_back(each);
    }
  }
  if (live_.size() + wanted.size() > kMaxLive) {
    std::ranges::sort(live_, {}, &Live::idle_changes);
    live_.resize(kMaxLive - wanted.size());
  }
  const std::optional<ShardMirror::Replies> replies = mirror_->scan(wanted);
  if (!replies) return false;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    absl::InlinedVector<const ScanAnswer*, 8> answers;
    for (const ShardReply& reply : *replies) answers.push_back(&reply.answers[i]);
    auto shortlist = std::make_unique<Shortlist>(cluster_, wanted[i], std::span(answers.data(), answers.size()));
    const bool for_one_pod = window.size() > 1 && std::ranges::count(window, wanted[i]) == 1;
    live_.push_back({std::move(shortlist), 0, for_one_pod});
  }
  return true;
}

// Returns whether scans cover the node.
bool Scanner::update_unscanned(const NodeInfo& node) {
  const bool regular =
      node.node && node.nominees.empty() && fits_columns(node.node->allocatable, node.requested, node.padded);
  if (node.node && !regular) {
    unscanned_.insert(node.id);
  } else {
    unscanned_.erase(node.id);
  }
  if (regular) ceiling_.raise_to(node);
  return regular;
}

void Scanner::node_changed(const NodeInfo& info, const Node* /*before*/) {
  live_.clear();
  returned_ = kNoNode;
  update_unscanned(info);
  mirror_->node_changed(info);
}

void Scanner::before_pods_change(const NodeInfo& node) {
  // Keeping a list costs something for every change; past this many, a new scan is cheaper.
  const std::size_t patience = std::max(4 * kLookAhead, cluster_.node_count() / 64);
  std::erase_if(live_, [&](Live& live) { return ++live.idle_changes > patience; });
  if (node.id == returned_) {
    returned_ = kNoNode;
    return;
  }
  enter_returned_node();
  if (unscanned_.contains(node.id)) return;
  for (const Live& live : live_) live.shortlist->withdraw(node);
}

void Scanner::after_pods_change(const NodeInfo& node) {
  const bool was_unscanned = unscanned_.contains(node.id);
  if (!update_unscanned(node)) return;
  if (was_unscanned && returned_ == kNoNode) {
    returned_ = node.id;
    return;
  }
  for (const Live& live : live_) live.shortlist->enter(node);
}

void Scanner::enter_returned_node() {
  if (returned_ == kNoNode) return;
  const NodeInfo& node = cluster_.node(std::exchange(returned_, kNoNode));
  for (const Live& live : live_) live.shortlist->enter(node);
}

}  // namespace berth
