#include "plugins/gangs/attempt.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "plugins/gangs/shortfall.h"

namespace berth::gangs {
namespace {

// Preempting or waiting in a domain judges its nodes singly for each member, so only the most promising are tried.
constexpr std::size_t kMostDomainsToClear = 8;
// A new message is written to every member, so a large gang's message changes less often.
constexpr Duration kMessageStandsPerMember = std::chrono::milliseconds(50);
constexpr Duration kRetryExtrasAfter = std::chrono::seconds(1);

// "rack" for "example.com/rack".
std::string short_name(const std::string& label) { return label.substr(label.rfind('/') + 1); }

}  // namespace

Attempt::Attempt(Handle& handle, GangIndex& index, DomainCache& domains, Gang& gang, const GangSettings& settings,
                 Draft& draft, std::optional<std::vector<std::string>>& confinement)
    : handle_(handle),
      cluster_(handle.cluster()),
      index_(index),
      domains_(domains),
      gang_(gang),
      settings_(settings),
      draft_(draft),
      confinement_(confinement),
      demand_(gang, handle, draft) {}

GroupResult Attempt::run(const PodPtr& subject) {
  if (!demand_.obstacle.empty()) return cannot_be_tried(subject);
  // The room that is kept for one member may serve any other.
  for (std::size_t i = 0; i < demand_.members.size(); ++i) {
    const Cluster::Placement* nomination = cluster_.find_nominee(demand_.members[i]->uid);
    if (nomination == nullptr || !cluster_.node(nomination->node).node) continue;
    nominated_.resize(demand_.members.size(), kNoNode);
    nominated_[i] = nomination->node;
    draft_.drop_nomination(*demand_.members[i]);
  }
  if (gang_.is_half_bound()) ignore_held_room();
  return try_nominated_nodes() || try_free_room() ? bind() : wait_for_room();
}

// Room may be held for another gang on the very nodes that this one was granted.
void Attempt::ignore_held_room() {
  if (index_.holder == nullptr || index_.holder == &gang_) return;
  for (const auto& [uid, pod] : index_.holder->pending) {
    const Cluster::Placement* nomination = cluster_.find_nominee(uid);
    if (nomination == nullptr || !cluster_.node(nomination->node).node) continue;
    held_for_others_.push_back(*nomination);
    draft_.drop_nomination(*pod);
  }
}

Layout& Attempt::new_layout(std::optional<std::vector<NodeId>> domain) {
  layout_.reset();
  const Layout::Context context{cluster_, draft_, demand_, confinement_, domain && has_tiers()};
  return layout_.emplace(context, std::move(domain));
}

bool Attempt::will_do() {
  if (error_.ok()) error_ = layout_->error();
  if (!error_.ok() || !layout_->is_enough()) return false;
  return demand_.mates > 0 ||
         lacking_for_min_resources(cluster_, index_, gang_, *layout_, handle_.now()) == Resources();
}

std::size_t Attempt::nominated_members() const { return nominated_.size() - std::ranges::count(nominated_, kNoNode); }

bool Attempt::try_nominated_nodes() {
  if (nominated_members() < demand_.needed) return false;
  // The topology may have been edited since, or a node relabelled.
  const PodGroup::Spec& spec = gang_.group->spec;
  std::vector<NodeId> nodes = demand_.mates_nodes;
  std::ranges::copy_if(nominated_, std::back_inserter(nodes), [](NodeId node) { return node != kNoNode; });
  bool in_one_domain = !spec.requires_topology();
  const std::span<const std::string> labels = spec.topology;
  for (std::size_t i = spec.first_required; i < labels.size() && !in_one_domain; ++i) {
    const auto level = domains_.level(labels.subspan(i), labels.subspan(spec.first_required));
    const std::uint32_t domain = level->domain_of(nodes.front());
    in_one_domain = domain != TopologyLevel::kNoDomain &&
                    std::ranges::all_of(nodes, [&](NodeId node) { return level->domain_of(node) == domain; });
  }
  if (!in_one_domain) return false;
  new_layout(std::nullopt).place_on(nominated_);
  return will_do();
}

bool Attempt::try_free_room() {
  const PodGroup::Spec& spec = gang_.group->spec;
  if (try_domains(0, demand_.members.size())) return true;
  if (spec.requires_topology()) {
    if (demand_.needed < demand_.members.size() && try_domains(spec.first_required, demand_.needed)) return true;
    describe_best_domain();
    return false;
  }
  new_layout(std::nullopt).place_on_free_room();
  if (will_do()) return true;
  describe_failure("the cluster");
  return false;
}

bool Attempt::try_domains(std::size_t first_level, std::size_t pods) {
  const PodGroup::Spec& spec = gang_.group->spec;
  for (std::size_t level = first_level; level < spec.topology.size(); ++level) {
    layout_.reset();
    const DomainChoice choice(domains_, spec, level, demand_);
    // If only a part of the gang fits anywhere, it should be the largest part.
    for (const std::uint32_t domain :
         pods == demand_.members.size() ? choice.tightest_first(pods) : choice.roomiest_first(pods)) {
      layout_.reset();
      new_layout(choice.nodes_of(domain)).place_on_free_room();
      if (will_do() && layout_->placed() >= pods) return true;
      if (!error_.ok()) return false;
      if (level < spec.first_required || (best_domain_ && layout_->placed() <= best_count_)) continue;
      best_domain_ = {level, choice.value_of(domain), *layout_->domain()};
      best_count_ = layout_->placed();
    }
  }
  return false;
}

void Attempt::describe_best_domain() {
  const PodGroup::Spec& spec = gang_.group->spec;
  for (std::size_t level = spec.first_required; level < spec.topology.size(); ++level) {
    layout_.reset();
    const DomainChoice choice(domains_, spec, level, demand_);
    const std::vector<std::uint32_t> domains = choice.roomiest_first(0);
    if (domains.empty()) continue;
    new_layout(choice.nodes_of(domains.front())).place_on_free_room();
    if (best_domain_ && layout_->placed() <= best_count_) continue;
    best_domain_ = {level, choice.value_of(domains.front()), *layout_->domain()};
    best_count_ = layout_->placed();
  }
  if (!best_domain_) {
    message_ = gang_.title + " must be within one " + spec.topology.back() + ", but no node has that label.";
    return;
  }
  if (!layout_ || layout_->domain() != best_domain_->nodes) new_layout(best_domain_->nodes).place_on_free_room();
  describe_failure(fmt::format("{} {} ({})", demand_.mates_nodes.empty() ? "the best" : "its",
                               short_name(spec.topology[best_domain_->level]), best_domain_->value));
}

void Attempt::describe_failure(const std::string& place) {
  if (layout_->is_enough()) {
    const Resources lacking = lacking_for_min_resources(cluster_, index_, gang_, *layout_, handle_.now());
    message_ = fmt::format("{}: {} lacks {} for minResources.", gang_.title, place, describe_amounts(lacking));
    return;
  }
  const std::size_t total = demand_.mates + demand_.needed;
  const std::string lacking = describe_amounts(lacking_for_members(cluster_, demand_, *layout_));
  message_ = fmt::format("{}: {} of {} fit", gang_.title, total - layout_->still_needed(), total);
  if (!lacking.empty()) message_ += "; " + place + " lacks " + lacking;
  if (lacking.empty() && layout_->domain()) message_ += " in " + place;
  message_ += '.';
  if (const std::string refusal = layout_->first_refusal(); !refusal.empty())
    message_ += " For the next pod, " + refusal;
}

// As for a single pod, there is no point in waiting once a nominated node could not take its member even without them.
bool Attempt::awaits_victims() const {
  bool awaits = false;
  for (std::size_t i = 0; i < nominated_.size(); ++i) {
    if (nominated_[i] == kNoNode) continue;
    const auto is_leaving = [&](const Pod* other) {
      return other->priority() < demand_.members[i]->priority() &&
             ((other->terminating && other->preempted) || handle_.is_being_evicted(other->uid));
    };
    if (std::ranges::none_of(cluster_.node(nominated_[i]).pods, is_leaving)) continue;
    if (trial_for(*demand_.members[i]).fits(nominated_[i]).status.code() == Status::Code::kUnresolvable) return false;
    awaits = true;
  }
  return awaits;
}

Trial Attempt::trial_for(const Pod& member) const {
  Trial trial(cluster_);
  trial.ask_about(*handle_.profile_for(member), member, handle_.now());
  return trial;
}

bool Attempt::has_tiers() {
  if (has_tiers_) return *has_tiers_;
  const PodShape* last = nullptr;
  return has_tiers_.emplace(std::ranges::any_of(demand_.members, [&](const PodPtr& member) {
    if (std::exchange(last, member->shape.get()) == member->shape.get()) return false;
    return handle_.profile_for(*member)->has_tiers(trial_for(*member).state());
  }));
}

bool Attempt::try_preemption() {
  const PodGroup::Spec& spec = gang_.group->spec;
  if (!spec.requires_topology()) {
    layout_->place_by_preempting();  // It goes on from the members that have found free room.
    return will_do() && !layout_->evictions().empty();
  }
  const auto priority = [](const PodPtr& pod) { return pod->priority(); };
  const DomainRoom::Without victims{DomainRoom::Without::Pods::kOfLowerPriority,
                                    std::ranges::max(demand_.members, {}, priority)->priority()};
  // The widest domain has the most free room, and so needs the fewest victims.
  for (std::size_t level = spec.topology.size(); level-- > spec.first_required;) {
    layout_.reset();
    const DomainChoice choice(domains_, spec, level, demand_);
    const std::vector<std::uint32_t> domains = choice.roomiest_first(demand_.needed, victims);
    for (std::size_t i = 0; i < domains.size() && i < kMostDomainsToClear; ++i) {
      layout_.reset();
      new_layout(choice.nodes_of(domains[i])).place_on_free_room();
      layout_->place_by_preempting();
      if (will_do() && !layout_->evictions().empty()) return true;
    }
  }
  return false;
}

bool Attempt::try_waiting() {
  const PodGroup::Spec& spec = gang_.group->spec;
  const std::size_t widest = spec.topology.size() - (spec.requires_topology() ? 1 : 0);
  for (std::size_t level = widest + 1; level-- > spec.first_required;) {
    layout_.reset();
    const DomainChoice choice(domains_, spec, level, demand_);
    const std::vector<std::uint32_t> domains =
        choice.roomiest_first(demand_.needed, {DomainRoom::Without::Pods::kAllThatEnd});
    for (std::size_t i = 0; i < domains.size() && i < kMostDomainsToClear; ++i) {
      layout_.reset();
      new_layout(choice.nodes_of(domains[i])).place_on_free_room();
      if (layout_->is_enough()) continue;  // Only minResources is lacking, and holding the members' room gains nothing.
      layout_->place_by_waiting(*layout_->domain(), gang_);
      if (layout_->is_enough()) return true;
    }
  }
  return false;
}

GroupResult Attempt::cannot_be_tried(const PodPtr& subject) {
  GroupResult result{.refused = {subject}, .refusal = Status::unresolvable(demand_.obstacle)};
  if (cluster_.find_nominee(subject->uid) != nullptr) result.proposal.nominations.push_back({subject, ""});
  result.follow_up = [&index = index_, &gang = gang_, message = demand_.obstacle] {
    index.set_lacks_room(gang, false);
    index.out_of_date.insert(&gang);
    gang.message = message;
    gang.message_stands_until = {};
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
                            handle_.now() + kRetryExtrasAfter);
  }
  // A gang that only grows is not recorded, since nothing that already runs should be released if that fails.
  const bool begins = demand_.mates == 0;
  const bool records = begins && demand_.needed > 1;
  if (records) result.proposal.records.emplace_back(gang_.key, gang_.group->uid);
  const bool promises = begins && unused_min_resources(cluster_, gang_) != Resources();
  result.follow_up = [&index = index_, &gang = gang_, now = handle_.now(), begins, records, promises,
                      may_take_held_room = !held_for_others_.empty()] {
    if (may_take_held_room && index.holder != nullptr) index.to_retry.insert(index.holder);
    index.set_lacks_room(gang, false);
    index.out_of_date.insert(&gang);
    gang.had_setback |= gang.is_recorded;
    gang.is_recorded |= records;
    gang.message.clear();
    gang.message_stands_until = {};
    if (!begins) return;
    gang.most_bound = 0;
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
  if (!layout_ || held_for_others_.empty()) return;
  absl::flat_hash_set<NodeId> taken;
  for (const std::size_t i : layout_->order()) taken.insert(layout_->node_of(i));
  for (const auto& [pod, node] : held_for_others_) {
    if (taken.contains(node)) proposal.nominations.push_back({pod, ""});
  }
}

void Attempt::nominate_layout(Proposal& proposal, bool waits_for_room) const {
  release_unplaced(proposal);
  if (!layout_) return;
  for (const std::size_t i : layout_->order())
    proposal.nominations.push_back({demand_.members[i], cluster_.node(layout_->node_of(i)).name(), waits_for_room});
}

GroupResult Attempt::wait_for_room() {
  GroupResult result{.refused = demand_.members};
  const Time now = handle_.now();
  const bool holds_room = index_.holder == &gang_;
  bool can_never_fit = false;
  if (!error_.ok() || awaits_victims()) {
    message_ += " Its victims are leaving.";
  } else if (try_preemption()) {
    nominate_layout(result.proposal, false);
    result.proposal.evictions = layout_->evictions();
  } else if (!holds_room || nominated_members() < demand_.needed) {
    can_never_fit = holds_room && !try_waiting();
    if (!holds_room || can_never_fit) layout_.reset();
    nominate_layout(result.proposal, true);
  }
  if (!error_.ok()) return {.refused = demand_.members, .refusal = error_};
  if (holds_room && !can_never_fit) message_ += " Room is being held for it.";

  Time retry_at = kNever;
  for (const Gang* other : index_.promising) {
    if (other->promised_until > now && gang_.group->spec.min_resources != Resources())
      retry_at = std::min(retry_at, other->promised_until);
  }
  if (message_ != gang_.message && now < gang_.message_stands_until && result.proposal.evictions.empty()) {
    message_ = gang_.message;
    retry_at = std::min(retry_at, gang_.message_stands_until);
  }
  result.refusal = Status(Status::Code::kUnschedulable, {message_}, retry_at);

  // A gang that is partly bound holds room at once, since its running members are idle meanwhile.
  const Time complete_since = std::min(now, std::ranges::max(demand_.members, {}, &Pod::created)->created);
  const Time may_hold_at = gang_.is_partial() ? now : complete_since + settings_.hold_room_after;
  const bool may_hold = settings_.hold_room_for > Duration() && gang_.staying() < gang_.minimum();
  result.follow_up = [&index = index_, &gang = gang_, message = message_, now, can_never_fit,
                      may_hold_at = may_hold ? may_hold_at : kNever,
                      priority = std::ranges::min(demand_.members, {}, &Pod::priority)->priority()] {
    index.set_lacks_room(gang, true);
    index.out_of_date.insert(&gang);
    gang.had_setback |= gang.is_recorded;
    gang.priority = priority;
    if (gang.may_hold_room_at == kNever) gang.may_hold_room_at = may_hold_at;
    if (can_never_fit) index.end_hold(gang, now);
    if (std::exchange(gang.message, message) != message)
      gang.message_stands_until = now + kMessageStandsPerMember * std::ssize(gang.pending);
  };
  return result;
}

}  // namespace berth::gangs
