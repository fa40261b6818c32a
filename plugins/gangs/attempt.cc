#include "plugins/gangs/attempt.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "plugins/gangs/search.h"

namespace berth::gangs {
namespace {

constexpr std::int64_t kMostSearchSteps = 20'000;
// After a search of more than the free steps, others wait some ten times as long as it took.
constexpr std::int64_t kFreeSearchSteps = 1'000;
constexpr Duration kRestPerSearchStep = std::chrono::microseconds(25);
// Victims are chosen in earnest in so many of the domains where that succeeds, the most promising first.
constexpr int kMostDomainsCompared = 8;
constexpr std::size_t kMostLayoutsAgain = 4;
constexpr std::size_t kMostNeedsSpared = 8;
constexpr Duration kFirstCauseStandsFor = std::chrono::seconds(30);
constexpr int kMostCauseDoublings = 5;
constexpr std::size_t kMostGangsWithPlaceholders = 8;
constexpr std::size_t kMostRefusalBytes = 600;
constexpr Duration kLeastRest = std::chrono::seconds(1);
constexpr Duration kRetryExtrasAfter = std::chrono::seconds(1);

std::string shortened(std::string text) {
  if (text.size() > kMostRefusalBytes) text.replace(text.rfind(' ', kMostRefusalBytes), std::string::npos, " ...");
  return text;
}

std::string describe_place(std::size_t ahead) {
  return ahead == 0 ? "" : fmt::format(" It is number {} in line.", ahead + 1);
}

// Ages differ between any two sets of victims, and are not worth a further try.
bool costs_less(Harm some, Harm other) {
  some.top_age = other.top_age = 0;
  return some < other;
}

}  // namespace

Attempt::Attempt(Handle& handle, GangIndex& index, Gang& gang, Draft& draft)
    : context_(handle, index, gang, draft),
      demand_(context_.demand),
      cluster_(handle.cluster()),
      devices_(handle.cluster().index<devices::GroupDevices>()),
      index_(index),
      gang_(gang),
      now_(handle.now()) {}

GroupResult Attempt::run(const PodPtr& subject) {
  if (!demand_.obstacle.empty()) return cannot_be_tried(subject);
  if (has_just_failed_to_bind()) {
    const std::string message = gang_.title + " could not be bound, and is about to be tried again";
    return {.refused = {subject},
            .refusal = Status(Status::Code::kUnresolvable, {message}, gang_.placed_at + kLeastRest)};
  }
  // The room that is kept for one member may serve any other.
  for (std::size_t i = 0; i < demand_.members.size(); ++i) {
    const Cluster::Placement* nomination = cluster_.find_nominee(demand_.members[i]->uid);
    if (nomination == nullptr || !cluster_.node(nomination->node).node) continue;
    nominated_.resize(demand_.members.size(), kNoNode);
    nominated_[i] = nomination->node;
    context_.draft.drop_nomination(*demand_.members[i]);
  }
  GroupResult result = try_placing() ? bind() : wait_for_room();
  const std::int64_t steps = context_.steps - search_began_.value_or(context_.steps);
  if (steps <= kFreeSearchSteps || !result.follow_up) return result;
  result.follow_up = [rest = std::move(result.follow_up), &index = index_, &handle = context_.handle,
                      until = now_ + kRestPerSearchStep * steps] {
    index.search_turns.rest_until(until);
    handle.at(until, [] {});
    rest();
  };
  return result;
}

// The first device that suits one member may be, or overlap, one that another needs.
bool Attempt::try_placing() {
  const auto fits = [&] { return try_nominated_nodes() || try_free_room() || try_searching(); };
  index_.sparing_gang.clear();
  index_.spared_needs.clear();
  if (fits()) return true;
  const auto wants_devices = [&](const GangDemand::Kind& kind) { return devices_.wants_devices(*kind.sample); };
  const auto kinds = std::ranges::count_if(demand_.kinds, wants_devices);
  if (!error_.ok() || kinds < (devices_.has_partitions() ? 1 : 2)) return false;
  layout_.reset();
  devices::DeviceChoice::Needs& needs = index_.spared_needs;
  for (std::size_t i = 0; i < demand_.kinds.size() && needs.size() < kMostNeedsSpared; ++i) {
    const auto need = devices_.need_of(*demand_.kinds[i].sample);
    if (need && std::ranges::count(needs, need) == 0) needs.push_back(need);
  }
  index_.sparing_gang = gang_.key;
  return fits();
}

// Its members then back off, but a further one does not. Each failure frees room, so two such gangs would wake each
// other without end. One that is half bound keeps its room.
bool Attempt::has_just_failed_to_bind() const {
  return now_ < gang_.placed_at + kLeastRest && (gang_.staying() == 0 || !gang_.is_half_bound()) &&
         std::ranges::count(demand_.members, gang_.first_placed, &Pod::uid) != 0;
}

Layout& Attempt::new_layout(Layout::Nodes domain) {
  layout_.reset();
  return layout_.emplace(context_, std::move(domain));
}

bool Attempt::will_do() {
  if (error_.ok()) error_ = layout_->error();
  if (!error_.ok() || !layout_->is_enough()) return false;
  const bool has_min_resources =
      demand_.mates > 0 || demand_.counts_succeeded || lacking_for_min_resources(context_, *layout_) == Resources();
  lacks_min_resources_ |= !has_min_resources;
  return has_min_resources;
}

bool Attempt::may_search() {
  search_is_put_off_ = !index_.search_turns.allows(gang_, now_);
  if (!search_is_put_off_ && !search_began_) search_began_ = context_.steps;
  return !search_is_put_off_;
}

std::size_t Attempt::nominated_members() const { return nominated_.size() - std::ranges::count(nominated_, kNoNode); }

bool Attempt::try_nominated_nodes() {
  if (nominated_members() < demand_.needed) return false;
  // The topology may have been edited since, or a node relabelled.
  const auto is_in_one_domain = [&](const GangDemand::Part& part) {
    std::vector<NodeId> nodes = part.mates_nodes;
    for (const std::size_t member : part.members) {
      if (nominated_[member] != kNoNode) nodes.push_back(nominated_[member]);
    }
    const std::span<const std::string> labels = part.locality->topology;
    const std::size_t first_required = part.locality->first_required;
    for (std::size_t i = first_required; i < labels.size() && !nodes.empty(); ++i) {
      const auto level = index_.domains.level(labels.subspan(i), labels.subspan(first_required));
      const std::uint32_t domain = level->domain_of(nodes.front());
      const auto is_there = [&](NodeId node) { return level->domain_of(node) == domain; };
      if (domain != TopologyLevel::kNoDomain && std::ranges::all_of(nodes, is_there)) return true;
    }
    return nodes.empty() || !part.locality->requires_topology();
  };
  if (!is_in_one_domain(demand_.whole) || !std::ranges::all_of(demand_.sub_groups, is_in_one_domain)) return false;
  new_layout(std::nullopt).place_on(nominated_);
  return will_do();
}

bool Attempt::try_free_room() {
  const PodGroup::Spec& spec = gang_.group->spec;
  if (try_domains(0, demand_.members.size())) return true;
  if (spec.requires_topology())
    return demand_.needed < demand_.members.size() && try_domains(spec.first_required, demand_.needed);
  new_layout(std::nullopt).place_by(Layout::Means::kFreeRoom);
  return will_do();
}

bool Attempt::try_domains(std::size_t first_level, std::size_t pods) {
  const PodGroup::Spec& spec = gang_.group->spec;
  for (std::size_t level = first_level; level < spec.topology.size(); ++level) {
    layout_.reset();
    const DomainChoice choice(context_, demand_.whole, level);
    // If only a part of the gang fits anywhere, it should be the largest part.
    for (const DomainChoice::Ranked& each :
         pods == demand_.members.size() ? choice.tightest_first(pods) : choice.roomiest_first(pods)) {
      layout_.reset();
      new_layout(choice.nodes_of(each.domain)).place_by(Layout::Means::kFreeRoom);
      if (will_do() && layout_->placed() >= pods) return true;
      if (!error_.ok()) return false;
      if (level >= spec.first_required && (!best_domain_ || layout_->placed() > best_domain_->placed))
        best_domain_ = {level, choice.value_of(each.domain), *layout_->domain(), layout_->placed()};
    }
  }
  return false;
}

bool Attempt::search_in(Layout::Nodes domain) {
  if (!error_.ok() || !may_search()) return false;
  Search search(context_, new_layout(std::move(domain)), *search_began_ + kMostSearchSteps);
  search.run();
  search_was_cut_short_ |= search.was_cut_short();
  return will_do();
}

bool Attempt::try_searching() {
  if (lacks_min_resources_ || !Search::may_help(demand_)) return false;
  const PodGroup::Spec& spec = gang_.group->spec;
  for (std::size_t level = spec.first_required; level <= spec.widest_level(); ++level) {
    layout_.reset();
    const DomainChoice choice(context_, demand_.whole, level);
    // One domain may use up the steps, so the likeliest goes first.
    for (const DomainChoice::Ranked& each : choice.roomiest_first(demand_.needed)) {
      layout_.reset();
      if (search_in(spec.requires_topology() ? Layout::Nodes(choice.nodes_of(each.domain)) : std::nullopt)) return true;
      if (search_is_put_off_ || (search_was_cut_short_ && demand_.kinds.size() > 1)) return false;
    }
  }
  return false;
}

std::string Attempt::describe_cause() {
  const PodGroup::Spec& spec = gang_.group->spec;
  if (!spec.requires_topology()) {
    if (!layout_ || search_began_) new_layout(std::nullopt).place_by(Layout::Means::kFreeRoom);
    return describe_failure("the cluster");
  }
  for (std::size_t level = spec.first_required; level < spec.topology.size(); ++level) {
    layout_.reset();
    const DomainChoice choice(context_, demand_.whole, level);
    const std::vector<DomainChoice::Ranked> domains = choice.roomiest_first(0);
    if (domains.empty()) continue;
    new_layout(choice.nodes_of(domains.front().domain)).place_by(Layout::Means::kFreeRoom);
    if (!best_domain_ || layout_->placed() > best_domain_->placed)
      best_domain_ = {level, choice.value_of(domains.front().domain), *layout_->domain(), layout_->placed()};
  }
  if (!best_domain_)
    return gang_.title + " must be within one " + spec.topology.back() + ", but no node has that label.";
  if (!layout_ || layout_->domain() != best_domain_->nodes)
    new_layout(best_domain_->nodes).place_by(Layout::Means::kFreeRoom);
  return describe_failure(fmt::format("{} {} ({})", demand_.whole.mates_nodes.empty() ? "the best" : "its",
                                      short_name(spec.topology[best_domain_->level]), best_domain_->value));
}

std::string Attempt::describe_failure(const std::string& place) {
  // No new node helps a gang that PreFilter refuses, as it does one that is over its quota.
  const Pod& first = *demand_.members.front();
  CycleState state(now_);
  const bool is_refused =
      layout_->placed() == 0 && !context_.handle.profile_for(first)->pre_filter(state, first).can_filter();
  const std::string objection =
      !is_refused && index_.objection_to_new_nodes ? index_.objection_to_new_nodes(first) : "";
  if (!is_refused && objection.empty() && gangs_ahead(index_, gang_) < kMostGangsWithPlaceholders) {
    placeholders_ =
        placeholders_for(context_, *layout_, best_domain_ ? gang_.group->spec.topology[best_domain_->level] : "");
  }
  if (layout_->is_enough()) {
    return fmt::format("{}: {} lacks {} for minResources.", gang_.title, place,
                       describe_amounts(lacking_for_min_resources(context_, *layout_)));
  }
  const std::size_t total = demand_.mates + demand_.needed;
  const std::string lacking = describe_amounts(lacking_for_members(context_, *layout_));
  std::string message = fmt::format("{}: {} of {} fit", gang_.title, total - layout_->still_needed(), total);
  if (!lacking.empty()) message += "; " + place + " lacks " + lacking;
  if (lacking.empty() && layout_->domain()) message += " in " + place;
  message += '.';
  if (!objection.empty()) message += ' ' + objection;
  if (const std::string refusal = layout_->first_refusal(); !refusal.empty()) message += ' ' + shortened(refusal);
  if (error_.ok()) error_ = layout_->error();
  return message;
}

// As for a single pod, there is no point in waiting once a nominated node could not take its member even without them.
bool Attempt::awaits_victims() const {
  bool awaits = false;
  for (std::size_t i = 0; i < nominated_.size(); ++i) {
    if (nominated_[i] == kNoNode) continue;
    const Pod& member = *demand_.members[i];
    // Those are taken by another right than priority, and through the Eviction API.
    const PodTest is_shielded = context_.handle.profile_for(member)->shielded_from(member);
    const auto is_leaving = [&](const Pod* other) {
      const bool is_evicted = context_.handle.is_being_evicted(other->uid);
      if (is_shielded && is_shielded(*other)) return is_evicted || other->terminating;
      return other->priority() < member.priority() && (is_evicted || (other->terminating && other->preempted));
    };
    const NodeInfo& node = cluster_.node(nominated_[i]);
    if (std::ranges::none_of(node.pods, is_leaving) && !context_.room.is_being_freed(node)) continue;
    const Status verdict = context_.trial_for(*demand_.members[i]).fits(node.id).status;
    if (verdict.code() == Status::Code::kUnresolvable && !demand_.members[i]->shape->has_resource_claims) return false;
    awaits = true;
  }
  return awaits;
}

std::optional<GangDemand::Part> Attempt::tied_part() {
  const std::optional<std::string> label = demand_.mates == 0 ? tying_label(demand_) : std::nullopt;
  if (!label) return std::nullopt;
  tie_.topology = {*label};
  return GangDemand::Part{&tie_, demand_.whole.members};
}

VictimPricer Attempt::pricer() const {
  const Pod& first = *demand_.members.front();
  return {context_.cluster, *context_.handle.profile_for(first), &first};
}

std::optional<Attempt::Preemption> Attempt::preempt_for_the_rest() {
  layout_->place_by(Layout::Means::kPreempting);
  if (!will_do() || layout_->evictions().empty()) return std::nullopt;
  Proposal proposal{.evictions = layout_->evictions()};
  release_unplaced(proposal);
  absl::flat_hash_map<const Pod*, const std::string*> nodes;
  for (const std::size_t i : layout_->order()) {
    const std::string& node = cluster_.node(layout_->node_of(i)).name();
    proposal.nominations.push_back({demand_.members[i], node});
    nodes[demand_.members[i].get()] = &node;
  }
  layout_.reset();
  std::vector<const Pod*> chosen;
  // An eviction that the layout began with has its preemptor from an earlier layout.
  for (Proposal::Eviction& eviction : proposal.evictions) {
    const auto node = nodes.find(eviction.preemptor.get());
    if (node == nodes.end()) return std::nullopt;
    eviction.node = *node->second;
    chosen.push_back(cluster_.find_placed(eviction.victim->uid)->pod.get());
  }
  return Preemption{std::move(proposal), pricer().price(std::move(chosen)).value()};
}

// A member that breaks another gang frees room which could have served the members before it. So the gang is laid out
// again with the gang that it broke last gone from the start.
std::optional<Attempt::Preemption> Attempt::plan_preemption_in(const Layout::Nodes& domain) {
  // The layout on free room is often still there.
  if (!layout_ || domain || layout_->domain() || search_began_) new_layout(domain).place_by(Layout::Means::kFreeRoom);
  std::optional<Preemption> best = preempt_for_the_rest();
  const VictimPricer prices = pricer();
  std::set<std::string> gone_first;
  while (best && gone_first.size() < kMostLayoutsAgain) {
    std::set<std::string> broken;
    for (const Pod* pod : best->victims.dependants()) broken.insert(prices.group_of(*pod));
    const std::vector<Proposal::Eviction>& evictions = best->proposal.evictions;
    const auto last = std::find_if(evictions.rbegin(), evictions.rend(), [&](const Proposal::Eviction& each) {
      const std::string group = prices.group_of(*each.victim);
      return broken.contains(group) && gone_first.insert(group).second;
    });
    if (last == evictions.rend()) break;
    std::vector<Proposal::Eviction> first;
    std::vector<const Pod*> chosen;
    for (std::size_t i = 0; i < evictions.size(); ++i) {
      if (!gone_first.contains(prices.group_of(*evictions[i].victim))) continue;
      first.push_back(evictions[i]);
      chosen.push_back(best->victims.pods[i]);
    }
    if (first.size() == evictions.size()) break;
    const PricedVictims victims = prices.price(std::move(chosen)).value();
    new_layout(domain).begin_with(std::move(first), victims.pods);
    layout_->place_by(Layout::Means::kFreeRoom);
    std::optional<Preemption> again = preempt_for_the_rest();
    layout_.reset();
    if (again && again->victims.harm < best->victims.harm) best = std::move(again);
  }
  return best;
}

// The widest domain has the most free room, and so needs the fewest victims.
std::optional<Attempt::Preemption> Attempt::plan_preemption_within(const GangDemand::Part& part) {
  for (std::size_t level = part.locality->topology.size(); level-- > part.locality->first_required;) {
    layout_.reset();
    const DomainChoice choice(context_, part, level);
    std::optional<Preemption> best;
    Tier best_tier;
    int plans = 0;
    int failures = 0;
    // PostFilter does more than evict. It also gives up an allocation of devices that is in the way.
    for (const DomainChoice::Ranked& each :
         never_preempts() ? choice.roomiest_first(demand_.needed) : choice.cheapest_first(demand_.needed)) {
      if (best && (each.tier != best_tier || plans == kMostDomainsCompared || !each.estimate ||
                   !costs_less(*each.estimate, best->victims.harm)))
        break;
      if (!error_.ok() || (failures >= kMostDomainsCompared && !may_search())) break;
      std::optional<Preemption> plan = plan_preemption_in(choice.nodes_of(each.domain));
      layout_.reset();
      ++(plan ? plans : failures);
      if (!plan || (best && best->victims.harm <= plan->victims.harm)) continue;
      best = std::move(plan);
      best_tier = each.tier;
    }
    if (best) return best;
  }
  return std::nullopt;
}

bool Attempt::never_preempts() const {
  return std::ranges::all_of(demand_.kinds, [](const auto& kind) { return kind.sample->shape->never_preempts; });
}

std::optional<Attempt::Preemption> Attempt::plan_preemption() {
  if (gang_.group->spec.requires_topology()) return plan_preemption_within(demand_.whole);
  if (std::optional<Preemption> plan = plan_preemption_in(std::nullopt)) return plan;
  const std::optional<GangDemand::Part> tied = never_preempts() ? std::nullopt : tied_part();
  return tied ? plan_preemption_within(*tied) : std::nullopt;
}

bool Attempt::try_waiting_within(const GangDemand::Part& part) {
  const Locality& locality = *part.locality;
  for (std::size_t level = locality.widest_level() + 1; level-- > locality.first_required;) {
    layout_.reset();
    const DomainChoice choice(context_, part, level);
    for (const DomainChoice::Ranked& each :
         choice.roomiest_first(demand_.needed, {DomainRoom::Without::Pods::kAllThatEnd})) {
      layout_.reset();
      new_layout(choice.nodes_of(each.domain)).place_by(Layout::Means::kFreeRoom);
      if (layout_->is_enough()) continue;  // Only minResources is lacking, and keeping the members' room gains nothing.
      layout_->place_by(Layout::Means::kWaiting);
      if (error_.ok()) error_ = layout_->error();
      if (layout_->is_enough() || !error_.ok()) return error_.ok();
    }
  }
  return false;
}

bool Attempt::try_waiting() {
  if (try_waiting_within(demand_.whole)) return true;
  const std::optional<GangDemand::Part> tied = gang_.group->spec.requires_topology() ? std::nullopt : tied_part();
  return tied && try_waiting_within(*tied);
}

std::optional<RoomPlan> Attempt::plan_waiting() {
  if (!try_waiting()) {
    context_.awaits_slow_pods = true;
    if (gang_.wait.slow.empty() || !try_waiting()) return std::nullopt;
  }
  RoomPlan plan{.is_stalled = context_.awaits_slow_pods};
  std::set<std::string> claims;
  for (const std::size_t i : layout_->order()) {
    const std::string& node = cluster_.node(layout_->node_of(i)).name();
    plan.room.by_node[node] += demand_.kind_of(i).needs;
    for (devices::Use& use : devices_.reserved_for(*demand_.members[i], claims))
      plan.room.devices[node].push_back(std::move(use));
  }
  for (const auto& [pod, deadline] : layout_->awaited()) {
    plan.awaited.insert(pod->uid);
    plan.due = std::max(plan.due, deadline);
    if (deadline != kNever) plan.room.lent_until = std::max(plan.room.lent_until, deadline);
  }
  // The deadline of a pod that has not started moves with the time.
  if (const KeptRoom* before = gang_.keeping ? gang_.keeping->room.get() : nullptr;
      before != nullptr && before->by_node == plan.room.by_node) {
    plan.room.lent_until = std::min(plan.room.lent_until, before->lent_until);
  }
  return plan;
}

GroupResult Attempt::cannot_be_tried(const PodPtr& subject) {
  GroupResult result{.refused = {subject},
                     .refusal = Status(Status::Code::kUnresolvable, {demand_.obstacle}, demand_.obstacle_lapses)};
  if (cluster_.find_nominee(subject->uid) != nullptr) result.proposal.nominations.push_back({subject, ""});
  result.follow_up = [&index = index_, &gang = gang_, message = demand_.obstacle] {
    index.set_lacks_room(gang, false);
    index.out_of_date.insert(&gang);
    gang.wait.message = message;
  };
  return result;
}

GroupResult Attempt::bind() {
  GroupResult result;
  result.proposal.placements.reserve(layout_->placed());
  for (const std::size_t i : layout_->order())
    result.proposal.placements.push_back({demand_.members[i], cluster_.node(layout_->node_of(i)).name()});
  for (std::size_t i = 0; i < demand_.members.size(); ++i) {
    if (layout_->node_of(i) == kNoNode) result.refused.push_back(demand_.members[i]);
  }
  release_unplaced(result.proposal);
  if (!result.refused.empty()) {
    result.refusal = Status(Status::Code::kUnschedulable, {gang_.title + " has been placed without this pod"},
                            now_ + kRetryExtrasAfter);
  }
  // A gang that only grows is not recorded, since nothing that already runs should be released if that fails.
  const bool begins = demand_.mates == 0 && !demand_.counts_succeeded;
  const bool records = begins && demand_.needed > 1;
  if (records) result.proposal.records.emplace_back(gang_.key, gang_.group->uid);
  const bool promises = begins && unused_min_resources(context_, gang_) != Resources();
  result.follow_up = [&index = index_, &gang = gang_, now = now_, begins, records, promises,
                      goes_on = demand_.counts_succeeded, first = result.proposal.placements.front().pod->uid] {
    gang.placed_at = now;
    gang.first_placed = first;
    index.set_lacks_room(gang, false);
    index.out_of_date.insert(&gang);
    gang.had_setback |= gang.is_recorded;
    gang.is_recorded |= records;
    gang.wait.message.clear();
    if (goes_on) gang.most_bound = gang.minimum();
    if (!begins) return;
    gang.forget_run();
    gang.last_progress = now;
    gang.promised_until = promises ? now + gang.timeout() : Time();
    if (promises) index.promising.insert(&gang);
  };
  return result;
}

void Attempt::release_unplaced(Proposal& proposal) const {
  for (std::size_t i = 0; i < nominated_.size(); ++i) {
    if (nominated_[i] != kNoNode && (!layout_ || layout_->node_of(i) == kNoNode))
      proposal.nominations.push_back({demand_.members[i], ""});
  }
}

GroupResult Attempt::wait_for_room() {
  GroupResult result{.refused = demand_.members};
  if (!error_.ok()) return {.refused = demand_.members, .refusal = error_};
  const Gang::Wait& wait = gang_.wait;
  const bool cause_stands = now_ < wait.cause_stands_until && wait.cause_is_for == demand_.needed;
  const std::string cause = cause_stands ? wait.cause : describe_cause() + describe_place(gangs_ahead(index_, gang_));
  std::string message = cause;
  const bool was_cut_short = search_is_put_off_ ? wait.search_was_cut_short : search_was_cut_short_;
  if (was_cut_short) message += " The search for another arrangement ended at its limit.";

  // Nobody is evicted while a search may yet find free room.
  std::optional<Preemption> preemption;
  bool has_preempted = awaits_victims();
  if (!has_preempted && !search_is_put_off_) preemption = plan_preemption();
  if (preemption) {
    result.proposal = std::move(preemption->proposal);
    has_preempted = true;
  } else if (!has_preempted) {
    layout_.reset();
    release_unplaced(result.proposal);
  }
  bool plans = !has_preempted && !search_is_put_off_ && should_plan_room(cluster_, index_, gang_, now_);
  std::optional<RoomPlan> plan = plans ? plan_waiting() : std::nullopt;
  // Room that is on its way back belongs to no pod that could be waited for, so a failure then proves nothing.
  const auto is_being_freed = [&](const NodeInfo& node) { return node.node && context_.room.is_being_freed(node); };
  if (plans && !plan && std::ranges::any_of(cluster_.slots(), is_being_freed)) plans = false;
  if (!error_.ok()) return {.refused = demand_.members, .refusal = error_};
  if (has_preempted) {
    message += " Its victims are leaving.";
  } else if (gang_.keeping && gang_.keeping->is_held && (plan ? !plan->is_stalled : !plans)) {
    message += " Room is being held for it.";
  }

  // A fresh message is not worth another search.
  Time retry_at = search_is_put_off_               ? index_.search_turns.retry_at(gang_, now_)
                  : cause_stands && !search_began_ ? wait.cause_stands_until
                                                   : kNever;
  for (const Gang* other : index_.promising) {
    if (other->promised_until > now_ && lacks_min_resources_) retry_at = std::min(retry_at, other->promised_until);
  }
  result.refusal = Status(Status::Code::kUnschedulable, {message}, retry_at);

  // A gang that is partly bound holds room at once, since its running members are idle meanwhile.
  const Time complete_since = std::min(now_, std::ranges::max(demand_.members, {}, &Pod::created)->created);
  const Time may_hold_at = gang_.is_partial() ? now_ : complete_since + gang_.settings->hold_room_after;
  result.follow_up = [&index = index_, &gang = gang_, &cluster = cluster_, now = now_, needed = demand_.needed, cause,
                      cause_stands, message, has_preempted, may_hold_at, plans, plan = std::move(plan),
                      placeholders = std::move(placeholders_), was_cut_short, is_put_off = search_is_put_off_] {
    index.set_lacks_room(gang, true);
    is_put_off ? index.search_turns.put_off(gang) : index.search_turns.leave(gang);
    gang.had_setback |= gang.is_recorded;
    Gang::Wait& state = gang.wait;
    if (std::exchange(state.message, message) != message || gang.is_recorded) index.out_of_date.insert(&gang);
    if (!cause_stands) {
      index.ask_for_placeholders(gang, placeholders);
      state.cause = cause;
      state.cause_is_for = needed;
      state.cause_stands_until = now + kFirstCauseStandsFor * (1 << std::min(state.causes++, kMostCauseDoublings));
    }
    state.search_was_cut_short = was_cut_short;
    state.has_preempted = has_preempted;
    if (state.may_hold_room_at == kNever) state.may_hold_room_at = may_hold_at;
    if (plans || has_preempted) adopt_room_plan(cluster, index, gang, plan, now);
  };
  return result;
}

}  // namespace berth::gangs
