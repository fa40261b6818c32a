#include "framework/scheduler/tallies.h"

#include <absl/strings/str_cat.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "framework/support/check.h"

namespace berth {

bool is_large_enough(const Node& node, const Pod& pod) {
  bool fits = true;
  pod.requests().for_each([&](std::string_view name, std::int64_t amount) {
    // A profile may ignore a resource that nodes do not report.
    const std::int64_t capacity = node.allocatable.get(name);
    fits &= capacity == 0 || amount <= capacity;
  });
  return fits;
}

Tallies& Tallies::make(const Registry& registry, std::span<const std::unique_ptr<Profile>> profiles, Handle& handle,
                       std::function<bool(const Pod&)> is_granted) {
  std::vector<Source> sources;
  for (const auto& [plugin, make_source] : registry.hold_sources()) {
    const auto enables = [&name = plugin](const auto& profile) { return profile->has_plugin(name); };
    if (std::ranges::any_of(profiles, enables)) sources.push_back({plugin, make_source(handle)});
  }
  // Indexes hear of changes in the order in which they were made, so this one comes after those of the sources.
  auto& tallies = handle.cluster().index<Tallies>();
  tallies.sources_ = std::move(sources);
  tallies.is_granted_ = std::move(is_granted);
  return tallies;
}

bool Tallies::is_counting() {
  for (const Source& each : sources_) is_stale_ |= each.source->take_recount_request();
  return !is_stale_ && !is_idle_;
}

template <class Visit>
void Tallies::for_each_pod_to_count(Visit&& visit) const {
  PodsOnNodes pods;
  for (const Source& each : sources_) {
    if (each.source->is_idle()) continue;
    const std::optional<PodsOnNodes> listed = each.source->possible_holders();
    if (!listed) return cluster_.for_each_pod(visit);
    pods.insert(pods.end(), listed->begin(), listed->end());
  }
  std::ranges::sort(pods);
  pods.erase(std::unique(pods.begin(), pods.end()), pods.end());
  for (const auto& [node, pod] : pods) visit(*pod, cluster_.node(node));
}

void Tallies::refresh() {
  if (is_counting() || !is_stale_) return;
  is_stale_ = false;
  is_idle_ = std::ranges::all_of(sources_, [](const Source& each) { return each.source->is_idle(); });
  shares_.clear();
  tallies_.clear();
  if (!is_idle_) {
    for_each_pod_to_count([&](const Pod& pod, const NodeInfo& node) {
      if (is_bound_or_granted(pod)) count(pod, node);
    });
  }
  for (const auto& [uid, grant] : inherited_) count_inherited(grant);
  for (const auto& [uid, holds] : stranded_) set_shares(uid, holds);
  changes_ = {.all = keeps_all_};
}

Holds Tallies::holds_on(const Pod& pod, const NodeInfo& node, bool only_limited, const Profile* profile) {
  Holds holds;
  for (const Source& each : sources_) {
    if (each.source->is_idle()) continue;
    const bool limits_apply = profile != nullptr && profile->has_plugin(each.plugin);
    for (const Hold& hold : each.source->holds_of(pod, node)) {
      if (hold.limit == kNoLimit && only_limited) continue;
      holds.push_back({absl::StrCat(each.plugin, " ", hold.key), hold.amount, limits_apply ? hold.limit : kNoLimit});
    }
  }
  return holds;
}

bool Tallies::set_shares(const std::string& uid, const Holds& holds) {
  // The new shares go in first, so that an entry that both have stays in place and compares equal.
  Shares shares;
  for (const Hold& hold : holds) {
    Entry& entry = *tallies_.try_emplace(hold.key).first;
    entry.second.amount += hold.amount;
    ++entry.second.users;
    shares.emplace_back(&entry, hold.amount);
  }
  const auto known = shares_.find(uid);
  if (known == shares_.end()) return !shares.empty() && shares_.emplace(uid, std::move(shares)).second;
  const bool differs = known->second != shares;
  for (const auto& [entry, amount] : known->second) {
    entry->second.amount -= amount;
    if (--entry->second.users != 0) continue;
    BERTH_CHECK(entry->second.amount == 0);
    tallies_.erase(tallies_.find(entry->first));
  }
  if (shares.empty()) {
    shares_.erase(known);
  } else {
    known->second = std::move(shares);
  }
  return differs;
}

bool Tallies::count(const Pod& pod, const NodeInfo& node) {
  return set_shares(pod.uid, holds_on(pod, node, !keeps_all_));
}

void Tallies::count_inherited(const Inherited& grant) {
  std::map<std::string, std::int64_t> most;
  for (const Hold& hold : grant.recorded) most[hold.key] += hold.amount;
  const auto count_on = [&](const NodeInfo& node) {
    std::map<std::string, std::int64_t> here;
    for (const Hold& hold : holds_on(*grant.pod, node, !keeps_all_)) here[hold.key] += hold.amount;
    for (const auto& [key, amount] : here) most[key] = std::max(most[key], amount);
  };
  if (const NodeInfo* node = cluster_.find_node(grant.node)) count_on(*node);
  if (grant.node.empty() && !is_idle_) {
    cluster_.for_each_node([&](const NodeInfo& node) {
      if (is_large_enough(*node.node, *grant.pod)) count_on(node);
    });
  }
  Holds holds;
  holds.reserve(most.size());
  for (const auto& [key, amount] : most) holds.push_back({key, amount});
  set_shares(grant.pod->uid, holds);
}

void Tallies::strand(const PodPtr& pod, std::optional<Holds> recorded) {
  if (stranded_.contains(pod->uid)) return;
  if (recorded) {
    set_shares(pod->uid, stranded_[pod->uid] = std::move(*recorded));
  } else {
    stranded_anywhere_.emplace(pod->uid, pod);
  }
}

void Tallies::unstrand(const std::string& uid) {
  stranded_anywhere_.erase(uid);
  if (stranded_.erase(uid) != 0 && set_shares(uid, {}) && keeps_all_) changes_.uids.insert(uid);
}

std::string Tallies::admit(const Pod& pod, const NodeInfo& node, const Profile& profile) {
  BERTH_CHECK(!inherited_.contains(pod.uid));
  refresh();
  if (is_idle_) return {};
  Holds holds = holds_on(pod, node, !keeps_all_, &profile);
  set_shares(pod.uid, holds);
  std::erase_if(holds, [](const Hold& hold) { return hold.limit == kNoLimit; });
  if (holds.empty()) return {};
  std::map<std::string, __int128> possible;
  for (const auto& [uid, other] : stranded_anywhere_) {
    for (const Hold& hold : holds_on(*other, node, true)) possible[hold.key] += hold.amount;
  }
  for (const Hold& hold : holds) {
    const __int128 sum = tallies_.at(hold.key).amount + possible[hold.key];
    if (sum <= hold.limit) continue;
    const bool has_stranded = !stranded_.empty() || !stranded_anywhere_.empty();
    return fmt::format("the pod would take \"{}\" to {}, past its limit of {}{}", hold.key, sum, hold.limit,
                       has_stranded ? "; pods on deleted nodes count until they are gone" : "");
  }
  return {};
}

std::string Tallies::objection_to(const Pod& pod, const NodeInfo& node, const Profile& profile) {
  std::string objection = admit(pod, node, profile);
  set_shares(pod.uid, {});
  return objection;
}

void Tallies::inherit(PodPtr pod, std::string node, Holds recorded) {
  refresh();
  Inherited& grant = inherited_[pod->uid];
  grant = {std::move(pod), std::move(node), std::move(recorded)};
  count_inherited(grant);
}

void Tallies::disinherit(const std::string& uid) {
  if (inherited_.erase(uid) != 0) set_shares(uid, {});
}

void Tallies::keep_all() { keeps_all_ = is_stale_ = true; }

bool Tallies::has_changes() {
  refresh();
  return !changes_.empty();
}

Tallies::Changes Tallies::take_changes() {
  refresh();
  return std::exchange(changes_, {});
}

Holds Tallies::holds_of(const std::string& uid) {
  refresh();
  Holds holds;
  const auto known = shares_.find(uid);
  if (known == shares_.end()) return holds;
  for (const auto& [entry, amount] : known->second) {
    if (amount != 0) holds.push_back({entry->first, amount});
  }
  std::ranges::sort(holds, {}, &Hold::key);
  return holds;
}

std::vector<std::string> Tallies::pods_with_holds() {
  refresh();
  std::vector<std::string> uids;
  uids.reserve(shares_.size());
  for (const auto& [uid, shares] : shares_) uids.push_back(uid);
  return uids;
}

std::vector<std::string> Tallies::plugins() const {
  std::vector<std::string> names;
  names.reserve(sources_.size());
  for (const Source& each : sources_) names.push_back(each.plugin);
  return names;
}

std::string Tallies::contends_for(const Pod& pod) const {
  for (const Source& each : sources_) {
    if (std::string text = each.source->contends_for(pod); !text.empty()) return text;
  }
  return {};
}

void Tallies::node_changed(const NodeInfo& info, const Node* before) {
  // Inherited grants are few and short-lived, so they are not followed node by node.
  if (!inherited_.empty() && info.node && (before == nullptr || before->labels != info.labels())) is_stale_ = true;
}

void Tallies::before_node_removed(const NodeInfo& node) {
  for (const Pod* pod : node.pods) {
    if (inherited_.contains(pod->uid) || !is_bound_or_granted(*pod)) continue;
    std::ranges::move(holds_on(*pod, node, false), std::back_inserter(stranded_[pod->uid]));
  }
}

void Tallies::pod_added(const Pod& pod, const NodeInfo& node) {
  unstrand(pod.uid);
  if (!is_counting() || !is_bound_or_granted(pod)) return;
  if (count(pod, node) && keeps_all_ && !pod.node_name.empty()) changes_.uids.insert(pod.uid);
}

void Tallies::pod_removed(const Pod& pod, const NodeInfo& /*node*/) {
  if (!is_counting() || inherited_.contains(pod.uid) || stranded_.contains(pod.uid)) return;
  if (set_shares(pod.uid, {}) && keeps_all_ && !pod.node_name.empty()) changes_.uids.insert(pod.uid);
}

void Tallies::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) {
  if (!is_counting() || !is_bound_or_granted(after)) return;
  const bool differs = count(after, node);
  if (keeps_all_ && (differs || (before.node_name != after.node_name && shares_.contains(after.uid))))
    changes_.uids.insert(after.uid);
}

}  // namespace berth
