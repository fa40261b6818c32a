#include "framework/scheduler/cycle.h"

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "framework/plugin/rank.h"
#include "framework/profile/trial.h"

namespace berth {
namespace {

constexpr std::int64_t kExtenderScale = 10;  // Extenders score 0..10.

bool beats(std::int64_t total, const NodeInfo& node, std::int64_t other_total, const NodeInfo& other) {
  return total != other_total ? total > other_total : wins_tie(node, other);
}

PluginMask filters_that_span_nodes(const Profile& profile, const CycleState& state) {
  PluginMask filters = 0;
  for (const auto& each : profile.points().filter) filters |= each->reads() > Reads::kNodeAndPods ? each.bit : 0;
  return filters & ~state.skipped_filters;
}

void list_rejected(const Cluster& cluster, const Profile& profile, const Diagnosis& diagnosis, Explanation& out) {
  std::vector<const Verdict*> verdicts(cluster.slots().size(), &diagnosis.rest());
  for (const Diagnosis::Entry& entry : diagnosis.entries()) {
    if (entry.node != kNoNode) verdicts[entry.node] = &entry.verdict;
  }
  cluster.for_each_node([&](const NodeInfo& node) {
    const auto& [status, plugins] = *verdicts[node.id];
    if (status.ok()) return;
    out.rejected.push_back({node.name(),
                            plugins != 0 ? profile.name_of(plugins) : "Extender",
                            {status.reasons().begin(), status.reasons().end()}});
  });
}

}  // namespace

Verdict judge_node(const Profile& profile, const Pod& pod, CycleState& state, const NodeInfo& node) {
  if (!pod.shape->unreadable.empty())
    return {Status::unresolvable("Berth cannot read this pod: " + pod.shape->unreadable)};
  const Profile::PreFiltered prepared = profile.pre_filter(state, pod);
  if (!prepared.verdict.status.ok()) return prepared.verdict;
  if (prepared.leaves_out(node))
    return {Status::unresolvable("node(s) were ruled out by PreFilter"), prepared.verdict.plugins};
  return profile.filter(state, pod, node);
}

Cycle::Cycle(Handle& handle, const Queue& queue, Scanner* scanner, std::vector<Kernel> kernels,
             const Observers& observers)
    : handle_(handle),
      cluster_(handle.cluster()),
      queue_(queue),
      scanner_(scanner),
      observers_(observers),
      plans_(cluster_, std::move(kernels)) {}

CycleResult Cycle::judge(const Profile& profile, const PodPtr& pod, CycleState& state, bool with_post_filter) {
  Attempt attempt{profile, pod, state};
  CycleResult result = conclude(attempt, with_post_filter);
  if (attempt.diagnosis) attempt.diagnosis->forget_classes();
  return result;
}

CycleResult Cycle::explain(const Profile& profile, const PodPtr& pod, Explanation& explanation) {
  // A pod that has a node already is judged as if it were not there.
  Trial trial(cluster_);
  const Cluster::Placement* placed = cluster_.find_placed(pod->uid);
  if (placed != nullptr && cluster_.node(placed->node).node) trial.remove(*pod);
  CycleState state = trial.new_state(handle_.now());
  Attempt attempt{profile, pod, state, &explanation};
  CycleResult result = conclude(attempt, true);
  if (result.node != nullptr) result.node = &cluster_.node(result.node->id);
  if (attempt.diagnosis) list_rejected(cluster_, profile, *attempt.diagnosis, explanation);
  return result;
}

bool Cycle::allows(const Profile& profile, const PodPtr& pod, CycleState& state, const NodeInfo& node) {
  const Profile::PreFiltered prepared = profile.pre_filter(state, *pod);
  if (!prepared.verdict.status.ok()) return false;
  // Whether there is still room is for the node actor to say. It knows nothing of the room that nominees need.
  const bool asks_node = scanner_ != nullptr && node.nominees.empty();
  const Verdict verdict =
      asks_node ? profile.run_filters(state, *pod, node, ~plans_.plan_of_filters(profile, pod).node_checked_filters)
                : profile.filter(state, *pod, node);
  if (!verdict.status.ok()) return false;
  if (prepared.leaves_out(node)) return false;
  if (!profile.has_tiers(state)) return true;
  Attempt attempt{profile, pod, state};
  find_candidates(attempt, prepared);
  return std::ranges::all_of(candidates_, [&](const Candidate& other) {
    return profile.tier(state, *pod, *other.node) <= profile.tier(state, *pod, node);
  });
}

ReservationChecks Cycle::reservation_checks(const Profile& profile, const PodPtr& pod) {
  return plans_.plan_of_filters(profile, pod).checks;
}

CycleResult Cycle::conclude(Attempt& attempt, bool with_post_filter) {
  if (const std::string& cause = attempt.pod->shape->unreadable; !cause.empty())
    return {.message = "Berth cannot read this pod: " + cause};
  if (cluster_.node_count() == 0) return {.message = "no nodes available to schedule pods"};
  const auto timed = [&](Point point, Status::Code code, Duration began) {
    if (attempt.explanation == nullptr) observers_.point_done(attempt.profile, point, code, began);
  };
  Duration began = observers_.reading();
  const Profile::PreFiltered prepared = attempt.profile.pre_filter(attempt.state, *attempt.pod);
  timed(Point::kPreFilter, prepared.verdict.status.code(), began);

  began = observers_.reading();
  find_candidates(attempt, prepared);
  if (ExtenderCalls::is_suspended(attempt.state)) return {.suspended = true};
  timed(Point::kFilter, attempt.error.code(), began);

  began = observers_.reading();
  if (attempt.error.ok() && candidates_.empty()) {
    CycleResult result = refusal(attempt, with_post_filter && !ExtenderCalls::is_outdated(attempt.state));
    if (ExtenderCalls::is_suspended(attempt.state)) return {.suspended = true};
    if (result.post_filter) timed(Point::kPostFilter, result.post_filter->status.code(), began);
    return result;
  }
  const NodeInfo* best = attempt.error.ok() ? pick_best(attempt) : nullptr;
  if (ExtenderCalls::is_suspended(attempt.state)) return {.suspended = true};
  timed(Point::kScore, attempt.error.code(), began);
  if (best == nullptr) return {.failed = true, .message = attempt.error.message()};
  if (describes_choices_ && attempt.explanation == nullptr) rank_candidates(attempt, *best);
  return {.node = best};
}

void Cycle::find_candidates(Attempt& attempt, const Profile::PreFiltered& prepared) {
  candidates_.clear();
  totals_.clear();
  if (prepared.verdict.status.failed()) {
    attempt.error = prepared.verdict.status;
  } else if (prepared.verdict.status.rejected()) {
    attempt.diagnosis = std::make_shared<Diagnosis>();
    attempt.diagnosis->reject_all(cluster_, prepared.verdict);
  } else if (attempt.explanation != nullptr || !try_nominated_node(attempt, prepared)) {
    if (prepared.node_names || !search_shards(attempt)) judge_singly(attempt, prepared);
    keep_highest_tier(attempt);
  }
}

bool Cycle::concerns_extenders(const Pod& pod) const {
  return std::ranges::any_of(handle_.extenders(), [&](const auto& extender) {
    const ExtenderConfig& config = extender->config();
    return (!config.filter_verb.empty() || !config.prioritize_verb.empty()) && extender->is_interested(pod);
  });
}

bool Cycle::try_nominated_node(Attempt& attempt, const Profile::PreFiltered& prepared) {
  const Cluster::Placement* nomination = cluster_.find_nominee(attempt.pod->uid);
  if (nomination == nullptr || !cluster_.node(nomination->node).node) return false;
  const NodeInfo& node = cluster_.node(nomination->node);
  if (prepared.leaves_out(node)) return false;
  attempt.asks_about_nomination = true;
  judge_singly(attempt, {{{}, prepared.verdict.plugins}, {{node.name()}}});
  attempt.asks_about_nomination = false;
  attempt.error = Status::success();
  return !candidates_.empty() || ExtenderCalls::is_suspended(attempt.state);
}

std::vector<SearchPtr> Cycle::upcoming_searches() {
  std::vector<SearchPtr> searches;
  for (const Queue::Entry* entry : queue_.upcoming(Scanner::kLookAhead - 1)) {
    if (concerns_extenders(*entry->pod)) continue;
    if (Plan plan = plans_.plan_for(*entry->profile, entry->pod, 0, scanner_->ceiling()); plan.search) {
      searches.push_back(std::move(plan.search));
    }
  }
  return searches;
}

// False if the nodes have to be judged singly.
bool Cycle::search_shards(Attempt& attempt) {
  const auto& [profile, pod, state] = std::tie(attempt.profile, *attempt.pod, attempt.state);
  if (scanner_ == nullptr || attempt.explanation != nullptr || concerns_extenders(pod)) return false;
  if (!trial_changes(state).empty()) return false;
  const Plan plan = plans_.plan_for(profile, attempt.pod, state.skipped_filters, scanner_->ceiling());
  if (!plan.search || (plan.unplanned_filters & ~state.skipped_filters) != 0) return false;

  const auto consider = [&](const Verdict& verdict, const Candidate& candidate, std::int64_t total) {
    if (verdict.status.failed()) attempt.error = verdict.status;
    if (!verdict.status.ok()) return false;
    candidates_.push_back(candidate);
    totals_.push_back(total);
    return true;
  };
  const std::vector<Finalist>* finalists = scanner_->finalists(plan.search, [this] { return upcoming_searches(); });
  if (finalists == nullptr) return false;
  attempt.scorers = plan.grouped_scores;
  for (const Finalist& each : *finalists) {
    consider(profile.run_filters(state, pod, *each.candidate.node, plan.grouped_filters), each.candidate, each.score);
  }
  std::vector<Diagnosis::Entry> unscanned = single_verdicts_.judge(profile, state, pod, scanner_->unscanned());
  for (const auto& [id, verdict] : unscanned) {
    if (consider(verdict, {&cluster_.node(id)}, 0)) attempt.scorers = kAllPlugins;
  }
  if (attempt.scorers == kAllPlugins) std::ranges::fill(totals_, 0);
  attempt.used_shards = !candidates_.empty();
  return attempt.used_shards || diagnose_by_class(attempt, plan, std::move(unscanned));
}

bool Cycle::diagnose_by_class(Attempt& attempt, const Plan& plan, std::vector<Diagnosis::Entry> unscanned) {
  const auto take_census = [scanner = scanner_, search = plan.search, priority = attempt.pod->priority()](
                               std::uint32_t offers) { return scanner->census(search, priority, offers); };
  attempt.diagnosis = kept_diagnosis(*attempt.pod);
  if (!attempt.diagnosis->judge_classes(cluster_, attempt.profile, attempt.state, attempt.pod,
                                        {take_census, plan.untold_filters, plan.room_filters}, std::move(unscanned))) {
    return false;
  }
  attempt.error = attempt.diagnosis->summary(cluster_).error;
  return true;
}

std::shared_ptr<Diagnosis> Cycle::kept_diagnosis(const Pod& pod) {
  // A nominee is judged without itself, so its verdicts are not those of its shape.
  if (cluster_.find_nominee(pod.uid) != nullptr) return std::make_shared<Diagnosis>();
  KeptDiagnosis& kept = diagnoses_[pod.shape.get()];
  if (!kept.shape) kept = {pod.shape, std::make_shared<Diagnosis>()};
  return kept.diagnosis;
}

void Cycle::judge_singly(Attempt& attempt, const Profile::PreFiltered& prepared) {
  const Pod& pod = *attempt.pod;
  const bool shared = !prepared.node_names && scanner_ != nullptr && attempt.explanation == nullptr;
  attempt.diagnosis = shared ? kept_diagnosis(pod) : std::make_shared<Diagnosis>();
  if (prepared.node_names) {
    attempt.diagnosis->judge_named(cluster_, attempt.profile, attempt.state, pod, prepared);
  } else {
    attempt.diagnosis->judge_all(cluster_, attempt.profile, attempt.state, pod);
  }
  const Diagnosis::Summary& summary = attempt.diagnosis->summary(cluster_);
  attempt.error = summary.error;
  attempt.scorers = kAllPlugins;
  candidates_ = summary.feasible;
  const std::span<const TrialChange> tried = trial_changes(attempt.state);
  for (Candidate& each : candidates_) each.node = &in_trial(tried, *each.node);
  if (attempt.error.ok()) ask_extenders(attempt);
  totals_.assign(candidates_.size(), 0);
}

void Cycle::ask_extenders(Attempt& attempt) {
  for (const std::shared_ptr<Extender>& extender : handle_.extenders()) {
    if (candidates_.empty()) return;
    if (extender->config().filter_verb.empty() || !extender->is_interested(*attempt.pod)) continue;
    const absl::StatusOr<std::vector<Status>> verdicts =
        ExtenderCalls::filter(attempt.state, *extender, *attempt.pod, candidates_, attempt.asks_about_nomination);
    if (ExtenderCalls::is_suspended(attempt.state)) return candidates_.clear();
    if (!verdicts.ok()) {
      if (extender->config().ignorable) continue;
      attempt.error = Status::error(std::string(verdicts.status().message()));
      return candidates_.clear();
    }
    std::size_t kept = 0;
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      if ((*verdicts)[i].ok()) {
        candidates_[kept++] = candidates_[i];
      } else {
        attempt.diagnosis->overrule(candidates_[i].node->id, {(*verdicts)[i]});
      }
    }
    candidates_.resize(kept);
  }
}

void Cycle::keep_highest_tier(Attempt& attempt) {
  if (candidates_.size() < 2 || !attempt.profile.has_tiers(attempt.state)) return;
  absl::InlinedVector<Tier, 8> tiers;
  for (const Candidate& each : candidates_)
    tiers.push_back(attempt.profile.tier(attempt.state, *attempt.pod, *each.node));
  const Tier& highest = *std::ranges::max_element(tiers);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    if (tiers[i] == highest) {
      candidates_[kept] = candidates_[i];
      totals_[kept++] = totals_[i];
    } else if (attempt.explanation != nullptr) {
      attempt.explanation->outranked.push_back(candidates_[i].node->name());
    }
  }
  candidates_.resize(kept);
  totals_.resize(kept);
}

void Cycle::add_extender_scores(const Attempt& attempt, const Profile::ScoreSink& sink) {
  for (const std::shared_ptr<Extender>& extender : handle_.extenders()) {
    if (extender->config().prioritize_verb.empty() || !extender->is_interested(*attempt.pod)) continue;
    absl::StatusOr<std::vector<std::int64_t>> scores =
        ExtenderCalls::prioritize(attempt.state, *extender, *attempt.pod, candidates_);
    if (ExtenderCalls::is_suspended(attempt.state)) return;
    if (!scores.ok()) continue;  // As upstream: the other scores still decide.
    for (std::size_t i = 0; i < totals_.size(); ++i) {
      totals_[i] += (*scores)[i] =
          std::clamp<std::int64_t>((*scores)[i], -(1 << 20), 1 << 20) * extender->config().weight * kExtenderScale;
    }
    if (sink) sink(0, *scores);
  }
}

const NodeInfo* Cycle::pick_best(Attempt& attempt) {
  Explanation* explanation = attempt.explanation;
  if (candidates_.size() == 1 && explanation == nullptr) return candidates_.front().node;

  Profile::ScoreSink sink;
  if (explanation != nullptr) {
    explanation->feasible.resize(candidates_.size());
    sink = [&](PluginMask plugin, std::span<const std::int64_t> scores) {
      for (std::size_t i = 0; i < scores.size(); ++i) {
        explanation->feasible[i].scores.emplace_back(plugin != 0 ? attempt.profile.name_of(plugin) : "Extender",
                                                     scores[i]);
      }
    };
  }
  attempt.error = attempt.profile.pre_score(attempt.state, *attempt.pod, candidates_, attempt.scorers);
  if (attempt.error.ok()) {
    attempt.error = attempt.profile.score(attempt.state, *attempt.pod, candidates_, attempt.scorers, totals_, sink);
  }
  if (!attempt.error.ok()) {
    if (explanation != nullptr) explanation->feasible.clear();
    return nullptr;
  }
  add_extender_scores(attempt, sink);

  const auto better = [&](std::size_t a, std::size_t b) {
    return beats(totals_[a], *candidates_[a].node, totals_[b], *candidates_[b].node);
  };
  std::size_t best = 0;
  for (std::size_t i = 1; i < candidates_.size(); ++i) best = better(i, best) ? i : best;
  if (explanation == nullptr) return candidates_[best].node;

  std::vector<std::size_t> order(candidates_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, better);
  std::vector<Explanation::Feasible> unsorted = std::exchange(explanation->feasible, {});
  for (const std::size_t i : order) {
    explanation->feasible.push_back({candidates_[i].node->name(), totals_[i], std::move(unsorted[i].scores)});
  }
  // A real cycle takes a nominated node that fits, whatever its score.
  const Cluster::Placement* nomination = cluster_.find_nominee(attempt.pod->uid);
  const bool fits = nomination != nullptr && attempt.diagnosis->verdict_on(nomination->node).status.ok();
  return fits && cluster_.node(nomination->node).node ? &cluster_.node(nomination->node) : candidates_[best].node;
}

CycleResult Cycle::refusal(Attempt& attempt, bool with_post_filter) {
  const Diagnosis& diagnosis = *attempt.diagnosis;
  const Diagnosis::Summary& summary = diagnosis.summary(cluster_);
  CycleResult result{.message = diagnosis.message(cluster_),
                     .rejection = {summary.rejecters, summary.retry_at, summary.skips_backoff}};
  if (!with_post_filter || attempt.profile.points().post_filter.empty()) return result;
  diagnosis.after_evictions = {};
  const Status& status =
      result.post_filter.emplace(attempt.profile.post_filter(attempt.state, *attempt.pod, diagnosis)).status;
  if (!status.reasons().empty()) result.message += " " + status.message();
  if (!status.rejected()) return result;
  const Diagnosis::AfterEvictions& after = diagnosis.after_evictions;
  result.rejection.retry_at = std::min(result.rejection.retry_at, after.retry_at);
  result.rejection.hidden_plugins = after.rejecters;
  if (after.is_futile) result.rejection.despite_evictions = filters_that_span_nodes(attempt.profile, attempt.state);
  return result;
}

}  // namespace berth
