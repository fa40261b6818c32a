#include "plugins/queues/queue_controller.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "plugins/queues/claim.h"
#include "plugins/queues/report.h"

namespace berth::queues {
namespace {

constexpr Duration kReviewEvery = std::chrono::seconds(1);
constexpr Duration kRestPerPodReviewed = std::chrono::microseconds(100);
constexpr Duration kWriteStatusesEvery = std::chrono::seconds(1);
constexpr std::size_t kMostStatusesChecked = 250;
constexpr std::size_t kMostStatusesWritten = 20;
// Before a queue's name. The value is its past usage, a space, and the time of that.
constexpr std::string_view kUsagePrefix = "QueuesUsage/";
constexpr Duration kAddUsageAtLeastEvery = std::chrono::minutes(1);
constexpr int kUsageStepsInAHalfLife = 16;
constexpr double kLeastUsageKept = 1e-6;

double kept_after(Duration time, Duration half_life) { return std::exp2(-seconds_of(time) / seconds_of(half_life)); }

// The largest part of the cluster that the queue has of any resource.
double dominant_part(const Books& books, QueueId queue) {
  double part = 0;
  for (DimensionId each = 0; each < books.tree().dimensions().size(); ++each) {
    if (books.capacity(each) > 0 && books.tree().dimensions()[each].nodes.empty())
      part = std::max(
          part, static_cast<double>(books.usage().at(queue, each).used) / static_cast<double>(books.capacity(each)));
  }
  return std::min(part, 1.0);
}

}  // namespace

QueueController::QueueController(Handle& handle)
    : handle_(handle),
      index_(QueueIndex::of(handle)),
      gangs_(handle.cluster().index<gangs::GangIndex>()),
      admissions_(index_, gangs_) {
  gangs_.objection_of_queue = [this](const gangs::Gang& gang) { return admissions_.objection_to(gang); };
  gangs_.objection_to_new_nodes = [this](const Pod& member) {
    if (index_.is_idle()) return std::string();
    const Books& books = index_.books();
    const QueueId leaf = books.leaf_of_waiting(member.uid);
    return index_.backlog.hides(books, member, leaf) ? Backlog::describe_hiding(books.tree()[leaf]) : "";
  };
  handle.records().on_take_over([this](bool /*complete*/) { load_past_usage(); });
  handle.metrics().on_scrape([this](MetricSet& metrics) {
    if (!index_.is_idle() && handle_.leads()) add_queue_metrics(index_.books(), metrics);
  });
}

void QueueController::on_change(const Change& change) {
  index_.follow(change);
  if (const auto* pod = object_as<Pod>(&change.object)) {
    if (LoopBreaker* breaker = index_.loop_breaker()) {
      breaker->drop_proposals();
      if ((change.deleted || pod->finished) && pod->uid != last_evicted_) breaker->note_outside_change();
    }
  } else if (const auto* group = object_as<gangs::VolcanoGroup>(&change.object)) {
    group_changed(*group, change.deleted);
  } else if (const QueueObject* queue = change.deleted ? as_queue(&change.object) : nullptr) {
    written_.erase(queue->uid);
  } else if (object_as<Namespace>(&change.object) != nullptr) {
    statuses_as_of_ = {};
  }
  // Any pod may be in another queue now, or under another limit. Tasks run before cycles.
  const bool is_new_tree = std::exchange(generation_, index_.generation()) != index_.generation();
  if (!is_new_tree || !has_led_ || std::exchange(is_waking_all_, true)) return;
  handle_.at(handle_.now(), [this] {
    is_waking_all_ = false;
    for (const PodPtr& pod : handle_.pending_pods()) wake(*pod);
  });
}

// Pods whose group has been deleted are about to go, which is not worth a recount of all holds.
void QueueController::group_changed(const gangs::PodGroup& group, bool deleted) {
  admissions_.group_changed(group, deleted);
  const gangs::Gang* gang = index_.is_idle() || deleted ? nullptr : gangs_.find(group);
  if (gang == nullptr) return;
  bool has_moved = false;
  for (const gangs::Gang::Members* members : {&gang->bound, &gang->pending}) {
    for (const auto& [uid, pod] : *members) has_moved |= index_.refile(pod);
  }
  if (has_moved && index_.holds != nullptr) index_.holds->recount();
}

void QueueController::on_eviction(const Pod& victim, bool is_under_way) {
  if (index_.is_idle() && is_under_way) return;
  if (LoopBreaker* breaker = is_under_way ? index_.loop_breaker() : nullptr)
    breaker->eviction_begins(index_.books(), victim);
  if (!is_under_way) last_evicted_ = victim.uid;
  index_.protections.follow_eviction(victim, is_under_way, handle_.now());
  index_.follow_eviction(victim);
  if (is_under_way || index_.is_idle() || handle_.cluster().find_placed(victim.uid) != nullptr) return;
  if (const QueueId leaf = index_.membership().home_of(victim).leaf; leaf != kOutside) {
    handle_.metrics().count("berth_queue_evictions_total", "Pods of a queue that Berth has evicted, for any cause.",
                            {{"queue", index_.tree()[leaf].name}});
  }
}

void QueueController::reconcile() {
  has_led_ = true;
  if (LoopBreaker* breaker = index_.loop_breaker()) {
    breaker->drop_proposals();
    wake_pods_of(breaker->lift_ceilings(index_.books()));
  }
  review_claims();
  review_limits();
  if (index_.is_simulated) return;
  add_past_usage();
  if (handle_.now() < next_statuses_) return;
  next_statuses_ = handle_.now() + kWriteStatusesEvery;
  admissions_.review();
  if (!index_.is_idle()) write_statuses();
}

void QueueController::reconcile_at(Time when) {
  if (when < timer_ || (when != kNever && timer_ <= handle_.now())) handle_.at(timer_ = when, [] {});
}

// A gang's message and placeholders are otherwise kept for minutes.
void QueueController::wake(const Pod& pod) {
  if (gangs::Gang* gang = gangs_.find(pod)) gang->wait.cause_stands_until = {};
  handle_.activate(pod.uid);
}

void QueueController::wake_pods_of(const std::set<QueueId>& leaves) {
  if (leaves.empty()) return;
  for (const PodPtr& pod : handle_.pending_pods()) {
    if (leaves.contains(index_.books().leaf_of_waiting(pod->uid))) wake(*pod);
  }
}

// What falls due by time alone sets no timer, since it repeats for ever and a simulation would never end.
void QueueController::review_limits() {
  if (index_.is_idle() || !index_.tree().has_limits()) return;
  const Books& books = index_.books();
  const Time now = handle_.now();
  const std::tuple state{index_.generation(), books.revision()};
  if (state == limits_as_of_ && now < std::min(index_.held_quota.due(), index_.backlog.due())) return;
  if (!books.some_ask_beyond_limit() && index_.backlog.size() == 0 && index_.held_quota.holds().empty()) return;
  if (now < next_review_of_limits_) return reconcile_at(next_review_of_limits_);
  limits_as_of_ = state;
  wake_pods_of(index_.held_quota.review(books, now));
  for (const PodPtr& pod : index_.backlog.review(handle_, books, index_.held_quota)) wake(*pod);
  next_review_of_limits_ = now + std::max<Duration>(kReviewEvery, kRestPerPodReviewed * index_.backlog.size());
}

void QueueController::review_claims() {
  if (index_.is_idle() || index_.claimants.empty()) return;
  const std::tuple state{index_.books().openings(), index_.protections.revision()};
  const Time due = std::max(next_review_, state != reviewed_ ? Time() : index_.claimants_due);
  if (due > handle_.now()) return reconcile_at(due);
  const bool has_lapsed = index_.claimants_due <= handle_.now();
  if (has_lapsed) index_.claimants_due = kNever;
  next_review_ = handle_.now() + kReviewEvery;
  wake_claimants(std::get<1>(std::exchange(reviewed_, state)) != std::get<1>(state) || has_lapsed);
}

void QueueController::wake_claimants(bool protections_have_changed) {
  const Books& books = index_.books();
  const Room& room = handle_.cluster().index<Room>();
  absl::flat_hash_map<std::pair<QueueId, Charge>, bool> has_lenders;
  absl::erase_if(index_.claimants, [&](const std::string& uid) {
    const PodPtr pod = handle_.find_pending(uid);
    if (!pod) return true;
    const QueueId leaf = books.membership().home_of(*pod).leaf;
    const auto has_lower = [&](QueueId other) {
      const Books::Pods& pods = books.staying_in(other);
      return !pods.empty() && (*pods.begin())->priority() < pod->priority();
    };
    const bool may_outrank = leaf == kOutside || has_lower(leaf) || has_lower(kOutside);
    const Resources taken = room.taken_by(*pod);
    const auto may_claim_in = [&](const Labels& area) {
      const auto [known, is_new] = has_lenders.try_emplace({leaf, books.charge_on(area, taken)});
      if (is_new) known->second = Claim(books, books.usage(), leaf, known->first.second).has_lenders(books.usage());
      return known->second;
    };
    // A nominee that had the last of the limit could not be preempted until it was bound.
    const auto meets_wall_in = [&](const Labels& area) {
      return books.usage().wall_before(leaf, books.charge_on(area, taken)).has_value();
    };
    const bool may_gain =
        (may_outrank && (protections_have_changed || std::ranges::any_of(books.areas(), meets_wall_in))) ||
        std::ranges::any_of(books.areas(), may_claim_in);
    if (may_gain) handle_.activate(uid);
    return may_gain;
  });
}

void QueueController::load_past_usage() {
  std::map<std::string, double> usage;
  std::vector<std::string> unwanted;
  handle_.records().for_each(kUsagePrefix, [&](const std::string& key, const std::string& value) {
    const std::size_t space = value.find(' ');
    const std::optional<Time> as_of = parse_time(value.substr(space + 1));
    double part = 0;
    if (index_.usage_half_life == Duration() || !as_of || !absl::SimpleAtod(value.substr(0, space), &part))
      return unwanted.push_back(key);
    usage[key.substr(kUsagePrefix.size())] =
        part * kept_after(std::max(handle_.now() - *as_of, Duration()), index_.usage_half_life);
  });
  for (const std::string& key : unwanted) handle_.records().erase(key);
  index_.set_past_usage(std::move(usage));
  usage_as_of_ = kNever;
}

// Past usage is a moving average of the queue's part of the cluster.
void QueueController::add_past_usage() {
  const Duration half_life = index_.usage_half_life;
  if (half_life == Duration()) return;
  usage_as_of_ = std::min(usage_as_of_, handle_.now());
  const Duration step =
      std::clamp<Duration>(half_life / kUsageStepsInAHalfLife, std::chrono::seconds(1), kAddUsageAtLeastEvery);
  if (handle_.now() < usage_as_of_ + step) return;
  const double kept = kept_after(handle_.now() - usage_as_of_, half_life);
  usage_as_of_ = handle_.now();
  std::map<std::string, double> usage;
  for (QueueId id = 0; !index_.is_idle() && id < index_.tree().size(); ++id) {
    const Tree::Queue& queue = index_.tree()[id];
    if (!queue.object || index_.tree().find(queue.name) != id) continue;
    const auto before = index_.past_usage().find(queue.name);
    const double part = (before != index_.past_usage().end() ? before->second * kept : 0) +
                        dominant_part(index_.books(), id) * (1 - kept);
    if (part < kLeastUsageKept) continue;
    usage[queue.name] = part;
    handle_.records().put(std::string(kUsagePrefix) + queue.name,
                          fmt::format("{:.6g} {}", part, format_time(handle_.now())));
  }
  for (const auto& [name, part] : index_.past_usage()) {
    if (!usage.contains(name)) handle_.records().erase(std::string(kUsagePrefix) + name);
  }
  index_.set_past_usage(std::move(usage));
}

// The queues take turns, so that a thousand of them neither hold up the cycles nor flood the API server.
void QueueController::write_statuses() {
  const Books& books = index_.books();
  const std::size_t size = books.tree().size();
  const std::tuple state{index_.generation(), books.revision()};
  if (std::exchange(statuses_as_of_, state) != state) unchecked_ = size;
  if (unchecked_ == 0) return;
  const std::vector<std::vector<Problem>> problems = problems_of(books);
  for (std::size_t checked = 0, written = 0;
       unchecked_ > 0 && checked < kMostStatusesChecked && written < kMostStatusesWritten; ++checked, --unchecked_) {
    next_queue_ = (next_queue_ + 1) % size;
    if (books.tree()[next_queue_].object) written += write_status(next_queue_, problems[next_queue_]) ? 1 : 0;
  }
}

// Writes follow changes of the queue and not of the stored status, so Berth never fights another controller over it.
bool QueueController::write_status(QueueId queue, const std::vector<Problem>& problems) {
  const QueueObject& object = *index_.tree()[queue].object;
  const KindSpec& kind = kind_of(object.api);
  const auto warn = [this, &kind, ns = object.ns, name = object.name, uid = object.uid](const Problem& problem) {
    handle_.record_event(
        {kind.api_version, kind.name, ns, name, uid, true, problem.reason, "Sharing", problem.message});
  };
  Written& written = written_[object.uid];
  for (const Problem& each : problems) {
    if (std::ranges::count(written.problems, each) == 0) warn(each);
  }
  if (written.since == Time() || written.problems.empty() != problems.empty()) written.since = handle_.now();
  written.problems = problems;
  const std::string status = status_of(index_.books(), queue, problems, written.since);
  if (std::exchange(written.status, status) == status) return false;
  ApiWrite write{.target = {kind.api_version, kind.resource, object.ns, object.name, "status"},
                 .body = R"({"status":)" + status + '}',
                 .uid = object.uid,
                 .supersedes = true};
  handle_.write(std::move(write), [this, warn, uid = object.uid](const absl::Status& outcome) {
    if (absl::IsPermissionDenied(outcome) || absl::IsInvalidArgument(outcome))
      warn({"StatusNotWritten", std::string(outcome.message())});
    const auto known = written_.find(uid);
    if (known == written_.end() || !is_worth_repeating(outcome)) return;
    known->second.status.clear();
    statuses_as_of_ = {};
  });
  return true;
}

}  // namespace berth::queues
