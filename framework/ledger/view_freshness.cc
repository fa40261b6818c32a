#include "framework/ledger/view_freshness.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "framework/plugin/schema.h"

namespace berth {

bool ViewFreshness::begin_term(bool lists_began_after_last_leader) {
  lists_began_after_last_leader_ = lists_began_after_last_leader;
  return lists_began_after_last_leader && backend_.kinds_from_cache().empty();
}

// The pods go first, since they decide what the other kinds must show.
void ViewFreshness::catch_up(const Task& done) {
  if (!lists_began_after_last_leader_) return backend_.catch_up(posted(done));
  Kinds pods = backend_.kinds_from_cache();
  std::erase_if(pods, [](const KindInfo* kind) { return !kind->is<Pod>(); });
  catch_up_with(pods, [this, done] { catch_up_with(cached_kinds_that_lack_something(), done); });
}

ViewFreshness::Kinds ViewFreshness::cached_kinds_that_lack_something() const {
  using Check = decltype(KindInfo::cached_list_suffices);
  const std::vector<PodPtr> in_doubt = pods_in_doubt_();
  const auto holds_for_all_pods = [&](Check check) {
    bool is_fresh = std::ranges::all_of(in_doubt, [&](const PodPtr& pod) { return check(cluster_, *pod); });
    cluster_.for_each_pod(
        [&](const Pod& pod, const NodeInfo& /*node*/) { is_fresh = is_fresh && check(cluster_, pod); });
    return is_fresh;
  };
  absl::flat_hash_map<Check, bool> outcomes;  // Kinds may share a check.
  Kinds kinds = backend_.kinds_from_cache();
  std::erase_if(kinds, [&](const KindInfo* kind) {
    if (kind->is<Pod>()) return true;
    const auto [outcome, is_new] = outcomes.try_emplace(kind->cached_list_suffices);
    if (is_new) outcome->second = holds_for_all_pods(outcome->first);
    return outcome->second;
  });
  return kinds;
}

void ViewFreshness::catch_up_with(const Kinds& kinds, const Task& done) {
  kinds.empty() ? done() : backend_.catch_up_with(kinds, posted(done));
}

ViewFreshness::Task ViewFreshness::posted(const Task& task) const {
  return [post = post_, task] { post(task); };
}

}  // namespace berth
