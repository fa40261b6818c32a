#include "plugins/queues/reclaimer.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "framework/plugin/rank.h"

namespace berth::queues {
namespace {

// Where filters ask for more than amounts do, the best of so many nodes is taken.
constexpr std::size_t kMostChoices = 16;
constexpr int kMostOrdersOnANode = 32;

bool some_node_may_gain(const Diagnosis& diagnosis) {
  const auto may_gain = [](const Verdict& verdict) { return verdict.status.code() == Status::Code::kUnschedulable; };
  for (std::size_t i = 0; i < diagnosis.classes().size(); ++i) {
    if (may_gain(diagnosis.class_verdict(i))) return true;
  }
  return std::ranges::any_of(diagnosis.single_entries(), may_gain, &Diagnosis::Entry::verdict);
}

}  // namespace

// For one pod, on one ground and in one area.
class Reclaimer::Search {
 public:
  using Pods = VictimRules::Pods;
  using Dimensions = VictimRules::Dimensions;

  // What all searches for the pod have in common.
  struct Subject {
    const CycleState& state;
    const Pod& pod;
    const Diagnosis& diagnosis;
    const Books& books;
    const Usage& usage;
    bool wants_several = false;
  };

  Search(Reclaimer& owner, const Subject& subject, std::uint32_t area, const Claim& claim, Claim::Ground ground,
         Found& found)
      : owner_(owner),
        cluster_(owner.handle_.cluster()),
        room_(owner.handle_.cluster().index<Room>()),
        subject_(subject),
        books_(subject.books),
        area_(area),
        claim_(claim),
        ground_(ground),
        need_(books_.charge_on(books_.areas()[area], room_.needed_by(subject.pod))),
        rules_(owner.handle_, owner.profile_, subject.pod, books_, owner.index_.protections, subject.usage, claim,
               ground),
        found_(found) {}

  void run() {
    rules_.is_walled() ? run_behind_walls() : run_with_kept_estimates();
    found_.retry_at = std::min(found_.retry_at, rules_.next_lapse());
  }

 private:
  struct Offer {
    Tier tier;
    const NodeInfo* node = nullptr;
    Estimate* estimate = nullptr;
    bool is_fresh = false;
  };
  // A node as it will be once the pods that are leaving it have gone.
  struct Outlook {
    Charge lack;
    Dimensions lacking;
    Pods candidates;
    Pods leaving;
  };

  void run_behind_walls() {
    std::optional<Pods> pods = rules_.behind_walls(walls_);
    if (!pods) return;
    // Otherwise a new pod would get ahead of older ones whenever a pod of the queue ends by itself.
    const auto is_own_doing = [&](const Pod* pod) {
      return !is_leaving(*pod) || owner_.handle_.is_being_evicted(pod->uid);
    };
    if (std::ranges::none_of(*pods, is_own_doing)) return;
    behind_walls_ = std::move(*pods);
    Trial& trial = trial_.emplace(cluster_);
    for (const Pod* pod : behind_walls_) trial.remove(*pod);
    trial.ask_about(owner_.profile_, subject_.pod, owner_.handle_.now());
    if (CycleState state = trial.new_state(owner_.handle_.now());
        !owner_.profile_.pre_filter(state, subject_.pod).can_filter())
      return;
    // Most often one of them leaves room enough, and no node could do better.
    for (std::size_t i = 0; i < behind_walls_.size() && i < kMostChoices && !has_tiers(); ++i) {
      const NodeInfo& node = cluster_.node(books_.find_placed(behind_walls_[i]->uid)->node);
      if (books_.area_of(node.id) == area_ && trial.fits(node.id).status.ok() && try_node(node, {})) return;
    }
    std::vector<Estimate> estimates(cluster_.slots().size());
    try_nodes(estimates);
  }

  void run_with_kept_estimates() {
    if (!claim_.is_within_share()) return;
    const Time now = owner_.handle_.now();
    const QueueIndex& index = owner_.index_;
    Failure& failure = owner_.failures_[{ground_, need_, claim_.leaf(), claim_.charge()}];
    const std::tuple revisions{index.generation(), books_.revision(), index.protections.revision(),
                               cluster_.change_journal().end()};
    const bool is_like_others = cluster_.find_nominee(subject_.pod.uid) == nullptr;
    if (!is_like_others || failure.revisions != revisions || now >= failure.valid_until) {
      std::vector<double> excesses = list_excesses();
      Time valid_until = kNever;
      if (std::ranges::any_of(excesses, [](double excess) { return excess > 0; })) {
        if (!some_node_may_gain(subject_.diagnosis)) return;
        Estimates own;
        Estimates& kept = is_like_others ? owner_.estimates_[{ground_, need_}] : own;
        renew(kept, std::move(excesses));
        trial_.emplace(cluster_, owner_.profile_, subject_.pod, subject_.state);
        const bool had_offers = try_nodes(kept.by_node);
        valid_until = kept.valid_until = std::min(kept.valid_until, rules_.next_lapse());
        found_.retry_at = std::min(found_.retry_at, valid_until);
        if (had_offers) return;
      }
      if (!is_like_others) return;
      failure = {revisions, valid_until};
    }
    found_.retry_at = std::min(found_.retry_at, failure.valid_until);
  }

  // An excess beyond the pod's need makes no difference on one node.
  [[nodiscard]] std::vector<double> list_excesses() const {
    std::vector<double> excesses(books_.tree().size() * claim_.charge().size());
    auto next = excesses.begin();
    for (QueueId leaf = 0; leaf < books_.tree().size(); ++leaf) {
      for (const auto& [dimension, amount] : claim_.charge()) {
        const auto most = static_cast<double>(std::max<std::int64_t>(amount_in(need_, dimension), 1));
        *next++ = books_.staying_in(leaf).empty()
                      ? 0
                      : std::min(claim_.excess_of(subject_.usage, ground_, leaf, dimension), most);
      }
    }
    return excesses;
  }

  void renew(Estimates& kept, std::vector<double> excesses) const {
    const std::tuple revisions{owner_.index_.generation(), owner_.index_.protections.revision()};
    if (kept.revisions != revisions || owner_.handle_.now() >= kept.valid_until ||
        !std::ranges::equal(excesses, kept.excesses, std::less_equal<>())) {
      kept = {.revisions = revisions, .valid_until = kNever};
    }
    kept.excesses = std::move(excesses);
    kept.by_node.resize(cluster_.slots().size());
  }

  // False if amounts rule out every node.
  bool try_nodes(std::vector<Estimate>& estimates) {
    std::vector<Offer> offers;
    const bool has_tiers = this->has_tiers();
    cluster_.for_each_node([&](const NodeInfo& node) {
      if (books_.area_of(node.id) != area_) return;
      Estimate& each = estimates[node.id];
      const bool is_fresh = each.version != books_.version_of(node);
      if (is_fresh) each = {books_.version_of(node), estimate(node)};
      if (each.harm)
        offers.push_back(
            {has_tiers ? owner_.profile_.tier(trial_->state(), subject_.pod, node) : Tier(), &node, &each, is_fresh});
    });
    const bool has_offers = !offers.empty();
    const auto is_worse = [](const Offer& a, const Offer& b) {
      if (a.tier != b.tier) return a.tier < b.tier;
      const Harm& some = *a.estimate->harm;
      const Harm& other = *b.estimate->harm;
      return some != other ? some > other : wins_tie(*b.node, *a.node);
    };
    std::ranges::make_heap(offers, is_worse);
    for (std::size_t choices = 0; !offers.empty() && choices < kMostChoices && may_win(offers.front());) {
      std::ranges::pop_heap(offers, is_worse);
      Offer offer = std::move(offers.back());
      offers.pop_back();
      if (offer.is_fresh) {
        choices += try_node(*offer.node, offer.tier) ? 1 : 0;
        continue;
      }
      offer.estimate->harm = estimate(*offer.node);
      if (!offer.estimate->harm) continue;
      offer.is_fresh = true;
      offers.push_back(std::move(offer));
      std::ranges::push_heap(offers, is_worse);
    }
    return has_offers;
  }

  [[nodiscard]] bool may_win(const Offer& offer) const {
    return subject_.wants_several || std::ranges::none_of(found_.choices, [&](const Choice& each) {
             return each.tier != offer.tier ? each.tier > offer.tier : each.victims.harm <= *offer.estimate->harm;
           });
  }

  [[nodiscard]] bool has_tiers() const { return owner_.profile_.has_tiers(trial_->state()); }
  [[nodiscard]] bool is_leaving(const Pod& pod) const { return books_.find_placed(pod.uid)->is_leaving; }

  [[nodiscard]] Outlook outlook_on(const NodeInfo& node) const {
    const std::vector<Dimension>& dimensions = books_.tree().dimensions();
    Outlook outlook{.lacking = walls_};
    absl::InlinedVector<const Books::Placed*, 32> staying;
    for (const auto& [dimension, amount] : need_) {
      if (!dimensions[dimension].nodes.empty()) continue;
      const Stock stock = room_.stock(node, dimensions[dimension].resource);
      outlook.lack.emplace_back(dimension,
                                amount - stock.free + std::max<std::int64_t>(stock.used - stock.capacity, 0));
    }
    for (const Pod* nominee : node.nominees) {
      if (nominee->uid != subject_.pod.uid) ease(outlook.lack, books_.charge_of(*nominee, &node), -1);
    }
    for (const Pod* pod : node.pods) {
      const Books::Placed* placed = books_.find_placed(pod->uid);
      const bool is_behind_wall = std::ranges::count(behind_walls_, pod) != 0;
      if (placed->is_leaving || is_behind_wall) ease(outlook.lack, placed->charge, 1);
      if (!is_behind_wall) placed->is_leaving ? outlook.leaving.push_back(pod) : staying.push_back(placed);
    }
    // If amounts are not what the node lacks, the queues are compared in all that the pod asks for.
    for (const auto& [dimension, amount] : claim_.charge()) {
      if (is_met(outlook.lack) || amount_in(outlook.lack, dimensions[dimension].everywhere) > 0)
        outlook.lacking.push_back(dimension);
    }
    for (const Books::Placed* placed : staying) {
      if (rules_.may_take(*placed, outlook.lacking)) outlook.candidates.push_back(placed->pod);
    }
    return outlook;
  }

  static void ease(Charge& lack, const Charge& freed, int times) {
    for (auto& [dimension, amount] : lack) amount -= times * amount_in(freed, dimension);
  }
  static bool is_met(const Charge& lack) {
    return std::ranges::all_of(lack, [](const auto& each) { return each.second <= 0; });
  }

  // `spare` is given pods that may all go, and returns those of them that must. Sparing can leave a set that the rules
  // refuse, such as many small pods where one large one would do. Then it is given only as many as may go together.
  template <class Spare>
  std::optional<PricedVictims> choose(const Outlook& outlook, Spare&& spare) const {
    std::optional<PricedVictims> victims = spare(outlook.candidates);
    if (!victims || rules_.allow(*victims, outlook.lacking)) return victims;
    victims = spare(rules_.within_allowance(outlook.candidates, outlook.lacking));
    return victims && rules_.allow(*victims, outlook.lacking) ? victims : std::nullopt;
  }

  [[nodiscard]] std::optional<Harm> estimate(const NodeInfo& node) const {
    const Outlook outlook = outlook_on(node);
    if (is_met(outlook.lack)) {
      if (!outlook.leaving.empty() || rules_.is_walled()) return rules_.pricer().price({})->harm;
      const auto least = std::ranges::min_element(outlook.candidates, Books::ByEvictionOrder());
      return least != outlook.candidates.end() ? std::optional(Harm::of_one((*least)->priority(), (*least)->started))
                                               : std::nullopt;
    }
    bool is_enough = false;
    const std::optional<PricedVictims> victims = choose(outlook, [&](Pods pods) -> std::optional<PricedVictims> {
      Charge lack = outlook.lack;
      for (const Pod* pod : pods) ease(lack, books_.find_placed(pod->uid)->charge, 1);
      if (!is_met(lack)) return std::nullopt;
      is_enough = true;
      std::ranges::sort(pods, is_more_important);
      std::erase_if(pods, [&](const Pod* pod) {
        Charge with = lack;
        ease(with, books_.find_placed(pod->uid)->charge, -1);
        return is_met(with) && (lack = with, true);
      });
      return rules_.pricer().price(std::move(pods));
    });
    if (victims) return victims->harm;
    // Only the pricer's search can tell whether sparing another gang would do.
    const auto has_group = [&](const Pod* pod) { return !rules_.pricer().group_of(*pod).empty(); };
    if (!is_enough || std::ranges::none_of(outlook.candidates, has_group)) return std::nullopt;
    return Harm{.top_priority = std::numeric_limits<std::int32_t>::max()};
  }

  bool try_node(const NodeInfo& node, const Tier& tier) {
    if (!rules_.is_walled() && subject_.diagnosis.verdict_on(node.id).status.code() != Status::Code::kUnschedulable)
      return false;
    Outlook outlook = outlook_on(node);
    Trial settled = *trial_;
    for (const Pod* pod : outlook.leaving) settled.remove(*pod, node.id);
    Pods already_off;
    for (const Pod* pod : behind_walls_) (is_leaving(*pod) ? outlook.leaving : already_off).push_back(pod);
    const Clearing where{node.id, rules_.is_walled()};
    std::optional<PricedVictims> victims = choose(outlook, [&](Pods pods) -> std::optional<PricedVictims> {
      Trial emptied = settled;
      for (const Pod* pod : pods) emptied.remove(*pod, node.id);
      if (!emptied.fits(node.id).status.ok()) return std::nullopt;
      pods.insert(pods.end(), already_off.begin(), already_off.end());
      std::ranges::sort(pods, is_more_important);
      return rules_.pricer().cheapest(emptied, where, pods, kMostOrdersOnANode);
    });
    if (!victims) return false;
    if (!outlook.leaving.empty()) {
      const std::span chosen = std::span(victims->pods).first(victims->chosen);
      for (const Pod* pod : already_off) settled.place(*pod, books_.find_placed(pod->uid)->node);
      for (const Pod* pod : chosen) settled.remove(*pod);
      const Pods awaited = reprieve(cluster_, settled, where, std::move(outlook.leaving));
      victims->pods.insert(victims->pods.begin(), awaited.begin(), awaited.end());
      victims->chosen += awaited.size();
    }
    if (victims->chosen != 0) found_.choices.push_back({tier, &node, *victims});
    return victims->chosen != 0;
  }

  Reclaimer& owner_;
  const Cluster& cluster_;
  const Room& room_;
  const Subject& subject_;
  const Books& books_;
  const std::uint32_t area_;
  const Claim& claim_;
  const Claim::Ground ground_;
  const Charge need_;  // Of a node, for the pod alone.
  const VictimRules rules_;
  Found& found_;
  Dimensions walls_;
  Pods behind_walls_;
  std::optional<Trial> trial_;  // Without those.
};

Reclaimer::Found Reclaimer::find(const CycleState& state, const Pod& pod, const Diagnosis& diagnosis, QueueId leaf,
                                 const Need& need, bool wants_several) {
  const Books& books = index_.books();
  const Usage usage = books.usage_beside(pod);
  const Search::Subject subject{state, pod, diagnosis, books, usage, wants_several};
  Found found;
  for (const Claim::Ground ground : {Claim::Ground::kShare, Claim::Ground::kGuarantee}) {
    for (std::uint32_t area = 0; area < books.areas().size(); ++area) {
      const Claim claim(books, usage, leaf, need.on(books, books.areas()[area]));
      if (ground == Claim::Ground::kShare || claim.is_within_guarantee())
        Search(*this, subject, area, claim, ground, found).run();
    }
    if (!found.choices.empty()) break;
  }
  return found;
}

}  // namespace berth::queues
