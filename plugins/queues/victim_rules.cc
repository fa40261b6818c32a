#include "plugins/queues/victim_rules.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <array>
#include <utility>

namespace berth::queues {

VictimRules::VictimRules(Handle& handle, const Profile& profile, const Pod& claimant, const Books& books,
                         const Protections& protections, const Usage& usage, const Claim& claim, Claim::Ground ground)
    : profile_(profile),
      claimant_(claimant),
      books_(books),
      protections_(protections),
      usage_(usage),
      claim_(claim),
      ground_(ground),
      now_(handle.now()),
      is_walled_(wall(usage).has_value()),
      pricer_(handle.cluster(), profile, &claimant,
              [this](const Pod& pod) {
                const Books::Placed* known = books_.find_placed(pod.uid);
                if (known == nullptr || known->pod == nullptr) return true;  // Its Node has gone.
                const bool is_of_other_queue = known->leaf != claim_.leaf() && known->leaf != kOutside;
                return (is_of_other_queue || profile_.outranks(claimant_, pod)) && is_unprotected(*known);
              }),
      spent_(protections.spent()) {}

std::optional<Wall> VictimRules::wall(const Usage& usage) const {
  return usage.wall_before(claim_.leaf(), claim_.charge(), heeds_never_lent(claimant_));
}

void VictimRules::suppose_gone(Usage& usage, const Pod& pod) const {
  if (const Books::Placed* known = books_.find_placed(pod.uid))
    usage.add(known->leaf, known->charge, {-1, known->is_leaving ? 0 : -1});
}

bool VictimRules::is_unprotected(const Books::Placed& placed) const {
  const Time until = protections_.safe_until(books_, placed, now_);
  if (until > now_) next_lapse_ = std::min(next_lapse_, until);
  return until <= now_;
}

bool VictimRules::has_right_to(const Usage& usage, const Books::Placed& placed, const Dimensions& lacking) const {
  return claim_.reaches(usage, ground_, placed, lacking) || (is_walled_ && profile_.outranks(claimant_, *placed.pod));
}

bool VictimRules::may_take(const Books::Placed& placed, const Dimensions& lacking) const {
  if (placed.is_leaving || !has_right_to(usage_, placed, lacking) || !pricer_.may_take(*placed.pod)) return false;
  Protections::Spending spending = spent_;
  return protections_.spend(spending, std::array{placed.pod});
}

double VictimRules::size_of(const Pod& pod, const Dimensions& lacking) const {
  double size = 0;
  for (const DimensionId each : lacking) {
    size += static_cast<double>(amount_in(placed(pod).charge, each)) /
            static_cast<double>(std::max<std::int64_t>(amount_in(claim_.charge(), each), 1));
  }
  return size;
}

// The last loss may take a queue below its share, so the largest is taken last. A gang's is one loss.
bool VictimRules::allow(const PricedVictims& victims, const Dimensions& lacking) const {
  Protections::Spending spending = spent_;
  if (!protections_.spend(spending, victims.pods)) return false;
  std::vector<std::pair<std::pair<bool, double>, const Pod*>> chosen;
  for (const Pod* pod : std::span(victims.pods).first(victims.chosen))
    chosen.push_back({{!pricer_.group_of(*pod).empty(), size_of(*pod, lacking)}, pod});
  std::ranges::stable_sort(chosen, {}, [](const auto& each) { return each.first; });
  Usage usage = usage_.supposing();
  absl::flat_hash_set<const Pod*> gone;
  Pods so_far;
  for (const auto& [order, pod] : chosen) {
    if (gone.contains(pod)) continue;
    if (!has_right_to(usage, placed(*pod), lacking)) return false;
    so_far.push_back(pod);
    const std::optional<PricedVictims> all = order.first ? pricer_.price(so_far) : PricedVictims{{pod}};
    if (!all) return false;
    for (const Pod* each : all->pods) {
      if (gone.insert(each).second) suppose_gone(usage, *each);
    }
  }
  // Room that a victim's queue never lends is no gain.
  const std::optional<Wall> left = is_walled_ ? std::nullopt : wall(usage);
  return !left;
}

VictimRules::Pods VictimRules::within_allowance(Pods pods, const Dimensions& lacking) const {
  std::ranges::sort(pods, Books::ByEvictionOrder());
  std::ranges::stable_sort(pods, std::greater<>(), [&](const Pod* pod) { return size_of(*pod, lacking); });
  Protections::Spending spending = spent_;
  Usage usage = usage_.supposing();
  absl::flat_hash_map<QueueId, const Books::Placed*> largest;  // Each is still there in `usage`.
  std::erase_if(pods, [&](const Pod* pod) {
    const Books::Placed& own = placed(*pod);
    const auto last = largest.find(own.leaf);
    Usage after = usage;
    if (last != largest.end()) {
      suppose_gone(after, *pod);
      if (!has_right_to(after, *last->second, lacking)) return true;
    }
    if (!protections_.spend(spending, std::array{pod})) return true;
    largest.try_emplace(own.leaf, &own);
    usage = std::move(after);
    return false;
  });
  return pods;
}

// Of each leaf, the least important pods that would be enough by themselves.
void VictimRules::add_pods_behind(const Wall& wall, QueueId queue, const Usage& usage, const Pods& taken,
                                  Pods& pods) const {
  for (const QueueId child : books_.tree()[queue].children) add_pods_behind(wall, child, usage, taken, pods);
  const bool awaits_leavers = wall.cause == Wall::Cause::kLeavingPods;
  const bool lends = claim_.excess_of(usage, ground_, queue, wall.dimension) > 0;
  if (!awaits_leavers && !lends && queue != claim_.leaf() && queue != kOutside && claim_.leaf() != kOutside) return;
  std::int64_t found = 0;
  for (const Pod* pod : awaits_leavers ? books_.leaving_in(queue) : books_.staying_in(queue)) {
    if (found >= wall.shortage || (!awaits_leavers && !lends && pod->priority() >= claimant_.priority())) return;
    const Books::Placed& each = placed(*pod);
    const std::int64_t amount = amount_in(each.charge, wall.dimension);
    if (amount == 0 || std::ranges::count(taken, pod) != 0) continue;
    if (!awaits_leavers && !(may_take(each, {wall.dimension}) && pricer_.price({pod}))) continue;
    pods.push_back(pod);
    found += amount;
  }
}

std::optional<VictimRules::Pods> VictimRules::behind_walls(Dimensions& lacking) const {
  Pods taken;
  Protections::Spending spending = spent_;
  Usage usage = usage_.supposing();
  Pods passed_over;  // Those taken too.
  while (const std::optional<Wall> first = wall(usage)) {
    if (std::ranges::count(lacking, first->dimension) == 0) lacking.push_back(first->dimension);
    Pods pods;
    add_pods_behind(*first, first->queue, usage, passed_over, pods);
    if (pods.empty()) return std::nullopt;
    std::ranges::sort(pods, Books::ByEvictionOrder());
    for (const Pod* pod : pods) {
      const std::optional<Wall> still = wall(usage);
      if (!still || still->cause != first->cause) break;
      if (std::ranges::count(passed_over, pod) != 0) continue;
      const bool is_leaving = placed(*pod).is_leaving;
      Pods lost = is_leaving ? Pods{pod} : pricer_.price({pod})->pods;
      std::erase_if(lost, [&](const Pod* each) {
        const Books::Placed* known = books_.find_placed(each->uid);
        return known == nullptr || known->pod == nullptr || std::ranges::count(taken, each) != 0;
      });
      passed_over.insert(passed_over.end(), lost.begin(), lost.end());
      if (!is_leaving && !(has_right_to(usage, placed(*pod), {first->dimension}) && protections_.spend(spending, lost)))
        continue;
      for (const Pod* each : lost) suppose_gone(usage, *taken.emplace_back(each));
    }
  }
  return taken;
}

}  // namespace berth::queues
