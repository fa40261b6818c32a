#include "framework/profile/victims.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "framework/plugin/group.h"

namespace berth {
namespace {

constexpr std::size_t kMostVitalPriced = 32;

// What VictimPlugins are told when room is made for no pod in particular.
const Pod& anonymous_preemptor() {
  static const Pod pod{
      .shape = std::make_shared<const PodShape>(PodShape{.priority = std::numeric_limits<std::int32_t>::max()})};
  return pod;
}

// Calls visit(pod) for each pod that finds one of its budgets spent by the pods before it.
template <class Visit>
void for_each_over_budget(BudgetIndex& budgets, std::span<const Pod* const> pods, Visit&& visit) {
  absl::flat_hash_map<BudgetId, std::int32_t> spent;
  for (const Pod* pod : pods) {
    bool is_over = false;
    for (const BudgetId id : budgets.covering(pod->shape)) {
      const DisruptionBudget& budget = budgets.budget(id);
      if (std::ranges::count(budget.disrupted_pods, pod->name) == 0)
        is_over |= ++spent[id] > budget.disruptions_allowed;
    }
    if (is_over) visit(pod);
  }
}

}  // namespace

bool is_more_important(const Pod* a, const Pod* b) {
  if (a->priority() != b->priority()) return a->priority() > b->priority();
  return std::tie(a->started, a->name, a->ns()) < std::tie(b->started, b->name, b->ns());
}

std::size_t order_for_reprieve(BudgetIndex& budgets, std::vector<const Pod*>& pods) {
  std::ranges::sort(pods, is_more_important);
  absl::flat_hash_set<const Pod*> breaking;
  for_each_over_budget(budgets, pods, [&](const Pod* pod) { breaking.insert(pod); });
  if (!breaking.empty()) std::ranges::stable_partition(pods, [&](const Pod* pod) { return breaking.contains(pod); });
  return breaking.size();
}

std::vector<const Pod*> reprieve(const Cluster& cluster, Trial& trial, Clearing where, std::vector<const Pod*> pods) {
  const auto returns = [&](const Pod* pod) {
    const NodeId home = where.spans_nodes ? cluster.find_placed(pod->uid)->node : where.node;
    trial.place(*pod, home);
    if (trial.fits(where.node).status.ok()) return true;
    trial.remove(*pod, home);
    return false;
  };
  // A pod that returns to another node can raise a spread constraint's minimum, and so make room for a further one.
  while (std::erase_if(pods, returns) != 0 && where.spans_nodes) {
  }
  return pods;
}

// Sparing is greedy, so the order decides. Each try spares last the members of some groups, which gives those groups
// up, and spares first the members that would break any other. The sets of groups are tried depth first, cheap groups
// before dear ones, and a set is passed over if it alone costs more than the best victims so far.
class VictimPricer::Search {
 public:
  Search(const VictimPricer& pricer, const Trial& emptied, Clearing where, std::span<const Pod* const> pods, int tries)
      : pricer_(pricer), emptied_(emptied), where_(where), tries_left_(tries) {
    std::map<std::string, std::vector<const Pod*>> members;
    for (const Pod* pod : pods) {
      if (std::string name = pricer.group_of(*pod); !name.empty()) members[std::move(name)].push_back(pod);
    }
    for (auto& [name, of_group] : members) add_group(std::move(of_group));
    std::ranges::stable_sort(groups_,
                             [](const Group& a, const Group& b) { return a.harm && (!b.harm || a.harm < b.harm); });
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group)
      order_.insert(order_.end(), group->vital.begin(), group->vital.end());
    const absl::flat_hash_set<const Pod*> vital(order_.begin(), order_.end());
    std::ranges::copy_if(pods, std::back_inserter(order_), [&](const Pod* pod) { return !vital.contains(pod); });
  }

  std::optional<PricedVictims> run() {
    try_giving_up({}, 0);
    return std::move(best_);
  }

 private:
  struct Group {
    std::vector<const Pod*> members;  // Those among the possible victims.
    std::vector<const Pod*> vital;    // The group breaks if one of these goes beside all of the other members.
    std::optional<Harm> harm;         // Of breaking it. Nothing if it is out of reach.
  };

  // Each price takes time in proportion to the group. So surplus members are taken in growing steps, and after some
  // vital ones the rest are taken for vital too, which affects only the order of sparing.
  void add_group(std::vector<const Pod*> members) {
    Group group;
    std::vector<const Pod*> surplus;
    std::ptrdiff_t step = 1;
    for (auto next = members.rbegin(); next != members.rend();) {
      if (group.vital.size() >= kMostVitalPriced) {
        group.vital.push_back(*next++);
        continue;
      }
      step = std::min(step, members.rend() - next);
      std::vector<const Pod*> more = surplus;
      more.insert(more.end(), next, next + step);
      const std::optional<PricedVictims> priced = pricer_.price(more);
      // A group that is taken whole has no dependants either, so the last member is judged alone.
      if (priced && priced->dependants().empty() && (step == 1 || next + step != members.rend())) {
        surplus = std::move(more);
        next += std::exchange(step, step * 2);
      } else if (std::exchange(step, 1) == 1) {
        group.vital.push_back(*next++);
        if (priced) group.harm = priced->harm;
      }
    }
    std::ranges::reverse(group.vital);
    group.members = std::move(members);
    if (!group.vital.empty()) groups_.push_back(std::move(group));
  }

  void try_giving_up(const std::vector<const Pod*>& given_up, std::size_t next_group) {
    --tries_left_;
    const absl::flat_hash_set<const Pod*> last(given_up.begin(), given_up.end());
    std::vector<const Pod*> order = order_;
    std::ranges::stable_partition(order, [&](const Pod* pod) { return !last.contains(pod); });
    Trial trial = emptied_;
    std::optional<PricedVictims> found = pricer_.price(reprieve(pricer_.cluster_, trial, where_, std::move(order)));
    if (found && (!best_ || found->harm < best_->harm) &&
        pricer_.fits_without_dependants(std::move(trial), where_.node, *found)) {
      best_ = std::move(found);
    }
    for (std::size_t i = next_group; i < groups_.size() && groups_[i].harm && tries_left_ > 0; ++i) {
      if (best_ && best_->harm <= *groups_[i].harm) break;
      std::vector<const Pod*> more = given_up;
      more.insert(more.end(), groups_[i].members.begin(), groups_[i].members.end());
      const std::optional<PricedVictims> least = pricer_.price(more);
      if (least && (!best_ || least->harm < best_->harm)) try_giving_up(more, i + 1);
    }
  }

  const VictimPricer& pricer_;
  const Trial& emptied_;
  Clearing where_;
  int tries_left_;
  std::vector<Group> groups_;      // Those that the possible victims could break, cheapest first.
  std::vector<const Pod*> order_;  // In which to spare pods while no group is given up.
  std::optional<PricedVictims> best_;
};

VictimPricer::VictimPricer(Cluster& cluster, const Profile& profile, const Pod* preemptor, Reach reach)
    : cluster_(cluster),
      budgets_(cluster.index<BudgetIndex>()),
      profile_(profile),
      preemptor_(preemptor != nullptr ? *preemptor : anonymous_preemptor()),
      reach_(std::move(reach)),
      own_group_(group_of(preemptor_)) {}

std::string VictimPricer::group_of(const Pod& pod) const {
  for (const Enabled<VictimPlugin>& each : profile_.points().victim) {
    if (std::string name = each->group_of(pod); !name.empty()) return name;
  }
  return {};
}

bool VictimPricer::may_take(const Pod& pod) const {
  return (!reach_ || reach_(pod)) && (own_group_.empty() || group_of(pod) != own_group_);
}

std::optional<PricedVictims> VictimPricer::price(std::vector<const Pod*> chosen) const {
  PricedVictims victims{.chosen = chosen.size()};
  victims.pods = std::move(chosen);
  // One plugin's dependants may have dependants of another's.
  const auto& plugins = profile_.points().victim;
  for (std::size_t next = 0, content = 0; content < plugins.size(); next = (next + 1) % plugins.size()) {
    const std::size_t before = victims.pods.size();
    plugins[next]->add_dependants(preemptor_, victims.pods);
    content = victims.pods.size() == before ? content + 1 : 1;
  }
  if (reach_ && !std::ranges::all_of(victims.dependants(), [&](const Pod* pod) { return reach_(*pod); }))
    return std::nullopt;
  victims.harm = harm_of(victims.pods);
  return victims;
}

Harm VictimPricer::harm_of(std::span<const Pod* const> pods) const {
  Harm harm{.top_priority = std::numeric_limits<std::int32_t>::min(),
            .victims = pods.size(),
            .top_age = std::numeric_limits<std::int64_t>::min()};
  for (const Pod* pod : pods) {
    const Harm one = Harm::of_one(pod->priority(), pod->started);
    harm.priority_sum += one.priority_sum;
    if (std::tie(one.top_priority, one.top_age) > std::tie(harm.top_priority, harm.top_age))
      std::tie(harm.top_priority, harm.top_age) = std::tie(one.top_priority, one.top_age);
  }
  for_each_over_budget(budgets_, pods, [&](const Pod* /*pod*/) { ++harm.budget_violations; });
  return harm;
}

std::optional<PricedVictims> VictimPricer::cheapest(const Trial& emptied, Clearing where,
                                                    std::span<const Pod* const> pods, int most_tries) const {
  return Search(*this, emptied, where, pods, most_tries).run();
}

bool VictimPricer::fits_without_dependants(Trial trial, NodeId node, const PricedVictims& victims) const {
  if (victims.dependants().empty() || profile_.filters_read(trial.state()) <= Reads::kNodeAndPods) return true;
  for (const Pod* pod : victims.dependants()) {
    // The caller may have taken it off already, as one that is leaving.
    const NodeInfo& home = trial.node(cluster_.find_placed(pod->uid)->node);
    if (home.node && std::ranges::count(home.pods, pod) != 0) trial.remove(*pod);
  }
  return trial.fits(node).status.ok();
}

}  // namespace berth
