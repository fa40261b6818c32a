#include "framework/scan/scanner.h"

#include <algorithm>

#include "framework/scan/rank.h"

namespace berth {
namespace {

constexpr std::size_t kMaxLive = 2 * Scanner::kLookAhead;

}  // namespace

std::vector<Scanner::Live>::iterator Scanner::find(const SearchPtr& search) {
  return std::ranges::find_if(live_, [&](const Live& live) { return live.shortlist->search() == search; });
}

const std::vector<Finalist>& Scanner::finalists(const SearchPtr& search, const Upcoming& upcoming) {
  auto live = find(search);
  if (live == live_.end() || !live->shortlist->is_current() || !live->shortlist->find_finalists(finalists_)) {
    if (live != live_.end()) {
      // A scan costs little a row, so a list of a sixteenth of the nodes pays for it.
      const std::size_t most = std::max<std::size_t>(512, cluster_.node_count() / 16);
      if (!live->for_one_pod) search->rows_per_group = std::min(most, std::size_t{search->rows_per_group} * 4);
      live_.erase(live);
    }
    fetch(search, upcoming);
    live = find(search);
    BERTH_CHECK(live->shortlist->find_finalists(finalists_));
  }
  live->idle_changes = 0;
  if (live->for_one_pod) live_.erase(live);
  return finalists_;
}

void Scanner::fetch(const SearchPtr& search, const Upcoming& upcoming) {
  std::vector<SearchPtr> window = upcoming();
  window.insert(window.begin(), search);
  std::vector<SearchPtr> wanted;
  for (std::size_t place = 0; place < window.size(); ++place) {
    const SearchPtr& each = window[place];
    if (const auto live = find(each); live != live_.end()) {
      live->idle_changes = 0;
    } else if (std::ranges::count(wanted, each) == 0) {
      // Each pod before it takes at most one node off its list.
      each->rows_per_group = std::max<std::size_t>(each->rows_per_group, place + 2);
      wanted.push_back(each);
    }
  }
  if (live_.size() + wanted.size() > kMaxLive) {
    std::ranges::sort(live_, {}, &Live::idle_changes);
    live_.resize(kMaxLive - wanted.size());
  }
  ShardMirror::Answers replies = mirror_->exchange(wanted);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    auto shortlist = std::make_unique<Shortlist>(cluster_, wanted[i]);
    for (std::size_t shard = 0; shard < replies.size(); ++shard) {
      for (GroupAnswer& answer : replies[shard].answers[i]) {
        for (RankedRow& best : answer.best) best.row = mirror_->node_at(shard, best.row);
        shortlist->add_answer(answer);
      }
    }
    const bool for_one_pod = window.size() > 1 && std::ranges::count(window, wanted[i]) == 1;
    live_.push_back({std::move(shortlist), 0, for_one_pod});
  }
}

// Returns whether the node's row is in play.
bool Scanner::sort_out(const NodeInfo& node) {
  const bool regular =
      node.node && node.nominees.empty() && fits_columns(node.node->allocatable, node.requested, node.padded);
  if (node.node && !regular) {
    set_aside_.insert(node.id);
  } else {
    set_aside_.erase(node.id);
  }
  return regular;
}

void Scanner::node_changed(const NodeInfo& info, const Node* /*before*/) {
  live_.clear();
  sort_out(info);
  mirror_->node_changed(info);
}

void Scanner::before_pods_change(const NodeInfo& node) {
  // Keeping a list costs something for every change; past this many, a new scan is cheaper.
  const std::size_t patience = std::max(4 * kLookAhead, cluster_.node_count() / 64);
  std::erase_if(live_, [&](Live& live) { return ++live.idle_changes > patience; });
  if (set_aside_.contains(node.id)) return;
  for (const Live& live : live_) live.shortlist->withdraw(node);
}

void Scanner::after_pods_change(const NodeInfo& node) {
  if (!sort_out(node)) return;
  for (const Live& live : live_) live.shortlist->enter(node);
}

}  // namespace berth
