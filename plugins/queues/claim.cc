#include "plugins/queues/claim.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "plugins/gangs/gang_index.h"

namespace berth::queues {

Claim::Claim(const Books& books, const Usage& usage, QueueId leaf, Charge charge)
    : books_(books), tree_(books.tree()), leaf_(leaf), charge_(std::move(charge)) {
  Standing standing{leaf != kOutside, leaf != kOutside};
  for (QueueId queue = leaf; queue != kRoot; queue = tree_[queue].parent) {
    for (const auto& [dimension, amount] : charge_) {
      if (!exceeds(usage.at(queue, dimension).staying + amount, books.shares().at(queue, dimension).fair)) continue;
      standing.has_all_shares = false;
      standing.has_share &= !tree_.dimensions()[dimension].is_guaranteed;
    }
    const auto is_promised = [&](const auto& each) { return tree_.dimensions()[each.first].is_guaranteed; };
    standing.has_share &= standing.has_all_shares || std::ranges::any_of(charge_, is_promised);
    standing.has_guarantee = standing.has_share && is_guaranteed(usage, queue, charge_, 1);
    standings_.push_back(standing);
  }
}

bool Claim::is_guaranteed(const Usage& usage, QueueId queue, const Charge& charge, int times) const {
  bool has_any = false;
  for (const auto& [dimension, amount] : charge) {
    const double guaranteed = books_.shares().at(queue, dimension).guaranteed;
    if (guaranteed > 0 && exceeds(usage.at(queue, dimension).staying + times * amount, guaranteed)) return false;
    has_any |= guaranteed > 0;
  }
  return has_any;
}

bool Claim::is_within_guarantee() const { return std::ranges::any_of(standings_, &Standing::has_guarantee); }

double Claim::excess_of(const Usage& usage, Ground ground, QueueId other, DimensionId dimension) const {
  if (other == leaf_ || other == kOutside || !is_within_share()) return 0;
  const auto [own_side, other_side] = tree_.sides_of(leaf_, other);
  const Standing& standing = standings_[tree_[leaf_].depth - tree_[own_side].depth];
  const bool may_claim =
      ground == Ground::kGuarantee
          ? standing.has_guarantee && books_.shares().at(own_side, dimension).guaranteed > 0
          : standing.has_all_shares || (standing.has_share && tree_.dimensions()[dimension].is_guaranteed);
  if (!may_claim) return 0;
  double excess = std::numeric_limits<double>::max();
  for (QueueId queue = other;; queue = tree_[queue].parent) {
    const Share& share = books_.shares().at(queue, dimension);
    const double keeps = ground == Ground::kGuarantee ? share.guaranteed : share.fair;
    const std::int64_t has = usage.at(queue, dimension).staying;
    if (!exceeds(has, keeps) || (tree_[queue].object && !tree_[queue].object->spec.is_reclaimable)) return 0;
    excess = std::min(excess, static_cast<double>(has) - keeps);
    if (queue == other_side) return excess;
  }
}

bool Claim::reaches(const Usage& usage, Ground ground, const Books::Placed& victim,
                    std::span<const DimensionId> lacking) const {
  return std::ranges::any_of(lacking, [&](DimensionId dimension) {
    if (amount_in(victim.charge, dimension) == 0 || excess_of(usage, ground, victim.leaf, dimension) == 0) return false;
    if (ground == Ground::kShare && tree_.dimensions()[dimension].is_guaranteed) return true;
    // Otherwise the victim's replacement could claim the room back by its own guarantee.
    return !is_guaranteed(usage, tree_.sides_of(leaf_, victim.leaf).second, victim.charge, 0);
  });
}

bool Claim::may_reach(const Usage& usage, const Books::Placed& victim) const {
  return std::ranges::any_of(victim.charge, [&](const auto& each) {
    const bool is_asked_for = amount_in(charge_, tree_.dimensions()[each.first].everywhere) > 0;
    return is_asked_for && (excess_of(usage, Ground::kShare, victim.leaf, each.first) > 0 ||
                            excess_of(usage, Ground::kGuarantee, victim.leaf, each.first) > 0);
  });
}

bool Claim::has_lenders(const Usage& usage) const {
  for (QueueId other = 0; is_within_share() && other < tree_.size(); ++other) {
    if (books_.staying_in(other).empty()) continue;
    for (const auto& [dimension, amount] : charge_) {
      if (excess_of(usage, Ground::kShare, other, dimension) > 0 ||
          excess_of(usage, Ground::kGuarantee, other, dimension) > 0)
        return true;
    }
  }
  return false;
}

bool heeds_never_lent(const Pod& pod) { return pod.priority() < kClusterCriticalPriority && !belongs_to_its_node(pod); }

Need own_need_of(Cluster& cluster, const Books& books, const Pod& pod) {
  Need need{cluster.index<Room>().taken_by(pod)};
  need.least = books.least_charge(*pod.shape, need.own);
  return need;
}

// Members that have a node or a nomination are counted in their queue already. Of the others, the smallest are taken.
Need need_of(Cluster& cluster, const Books& books, const Pod& pod) {
  Need need = own_need_of(cluster, books, pod);
  const gangs::Gang* gang = cluster.index<gangs::GangIndex>().find(pod);
  if (gang == nullptr || gang->has_been_whole()) return need;
  std::size_t counted = gang->staying() + 1;
  std::vector<const Pod*> others;
  for (auto each = gang->pending.begin(); each != gang->pending.end() && counted < gang->minimum(); ++each) {
    const std::string& uid = each->first;
    if (uid == pod.uid || !each->second->scheduling_gates.empty()) continue;
    if (cluster.find_placed(uid) != nullptr || cluster.find_nominee(uid) != nullptr) {
      ++counted;
    } else {
      others.push_back(each->second.get());
    }
  }
  const std::size_t missing = std::min(others.size(), gang->minimum() - std::min(counted, gang->minimum()));
  if (missing < others.size()) {
    std::ranges::sort(others, {}, [](const Pod* each) {
      const Resources& requests = each->requests();
      return std::tie(requests.scalars, requests.cpu_millis, requests.memory_bytes, each->name);
    });
  }
  Charge charge;
  for (std::size_t i = 0; i < missing; ++i) {
    if (i == 0 || others[i]->shape != others[i - 1]->shape || others[i]->shape->has_resource_claims)
      charge = own_need_of(cluster, books, *others[i]).least;
    need.others = sum_of(std::move(need.others), charge);
  }
  need.least = sum_of(std::move(need.least), need.others);
  need.is_of_gang = missing > 0;
  return need;
}

}  // namespace berth::queues
