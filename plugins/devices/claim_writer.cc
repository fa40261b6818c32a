#include "plugins/devices/claim_writer.h"

#include <algorithm>
#include <chrono>

#include "framework/plugin/records.h"

namespace berth::devices {
namespace {

using std::chrono::seconds;

// Changes a claim that needs no other write, so that no write for its former version can land.
constexpr std::string_view kFenceAnnotation = "berth.scheduling/fence";
constexpr std::size_t kTurnsPerNamespace = 128;
constexpr std::size_t kMostConsumers = 256;
constexpr int kMostWritesWithoutProgress = 10;
constexpr Duration kLongestWatchDelay = seconds(30);
constexpr Duration kPauseAfterRefusal = seconds(10);
// The claim controller removes the finalizer right after it clears an allocation, which ends the old intent too.
constexpr Duration kPatienceWithController = seconds(2);
// A scheduler of another name may be alive, and between its two writes.
constexpr Duration kPatienceWithOtherSchedulers = seconds(60);
std::string overallocated(const DeviceId& device) {
  return "another scheduler has allocated device " + device + ", or what it needs, in the meantime";
}

Consumer consumer_of(const Pod& pod) { return {"", "pods", pod.name, pod.uid}; }

}  // namespace

void ClaimWriter::connect(Handle& handle, std::string scheduler_name) {
  handle_ = &handle;
  scheduler_names_.insert(std::move(scheduler_name));
}

ClaimWriter::Job& ClaimWriter::job_for(const Ptr<ResourceClaim>& claim) {
  Job& job = jobs_[claim->key()];
  if (!job.allocation) job.subject = claim;
  return job;
}

Ptr<Allocation> ClaimWriter::reserved_allocation(const ResourceClaim& claim) const {
  const auto found = jobs_.empty() ? jobs_.end() : jobs_.find(claim.key());
  return found != jobs_.end() && found->second.subject->uid == claim.uid ? found->second.allocation : nullptr;
}

bool ClaimWriter::is_writing(const ResourceClaim& claim) const {
  return reserved_allocation(claim) &&
         std::ranges::any_of(jobs_.at(claim.key()).users, [](const User& each) { return each.done != nullptr; });
}

void ClaimWriter::allocate(const Ptr<ResourceClaim>& claim, Ptr<NewAllocation> allocation) {
  Job& job = job_for(claim);
  drop_allocation(job);
  inventory_.count(allocation->uses(), 1);
  job.subject = claim;
  job.allocation = std::move(allocation);
}

void ClaimWriter::drop_allocation(Job& job) {
  if (job.allocation) inventory_.count(std::exchange(job.allocation, nullptr)->uses(), -1);
}

void ClaimWriter::reserve(const Pod& pod, const Ptr<ResourceClaim>& claim, Ptr<Allocation> allocation) {
  job_for(claim).users.push_back({pod.uid, claim->uid, std::move(allocation)});
}

void ClaimWriter::store(const PodPtr& pod, const ResourceClaim& claim, Duration binding_timeout, Done done) {
  const std::string key = claim.key();
  Job& job = jobs_.at(key);
  const Ptr<ResourceClaim> latest = cluster_.get<ResourceClaim>(claim.ns, claim.name);
  User& user = *std::ranges::find(job.users, pod->uid, &User::pod_uid);
  user.pod = pod;
  user.done = std::move(done);
  user.binding_timeout = binding_timeout;
  user.waits_since = handle_->now();
  user.first_version = latest ? latest->resource_version : "";
  std::erase(job.leavers, pod->uid);
  job.writes_without_progress = 0;
  if (!job.written_version) job.resume_at = {};
  due_.push_back(key);
}

// A status write that may still land needs no count here: the intent keeps its devices until the claim changes.
void ClaimWriter::unreserve(const Pod& pod, const Ptr<ResourceClaim>& claim, bool may_be_stored) {
  Job& job = job_for(claim);
  std::erase_if(job.users, [&](const User& each) { return each.pod_uid == pod.uid; });
  if (std::ranges::none_of(job.users, [&](const User& each) { return each.allocation == job.allocation; }))
    drop_allocation(job);
  if (may_be_stored && std::ranges::count(job.leavers, pod.uid) == 0) job.leavers.push_back(pod.uid);
  due_.push_back(claim->key());
}

void ClaimWriter::deallocate(const Ptr<ResourceClaim>& claim, bool deletes) {
  if (!handle_->leads()) return;
  Job& job = job_for(claim);
  job.to_deallocate = claim;
  if (deletes) job.uid_to_delete = claim->uid;
  due_.push_back(claim->key());
}

void ClaimWriter::object_changed(const Object* before, const Object* after) {
  const auto* old = object_as<ResourceClaim>(before);
  const auto* claim = object_as<ResourceClaim>(after);
  if (claim == nullptr && old == nullptr) return;
  const bool was_ours = old != nullptr && old->intent && scheduler_names_.contains(old->intent->scheduler_name);
  if (!is_simulated_) rivals_.claim_changed(old, claim, was_ours, handle_->now());
  if (jobs_.empty() && (claim == nullptr || !claim->intent)) return;
  const std::string key = (claim != nullptr ? claim : old)->key();
  if (claim != nullptr && claim->intent && (old == nullptr || old->intent != claim->intent)) {
    const bool was_released = old != nullptr && old->allocation && !jobs_.contains(key);
    const bool is_foreign = !scheduler_names_.contains(claim->intent->scheduler_name);
    job_for(object_ptr<ResourceClaim>(*after)).fence_after =
        handle_->now() + (was_released ? kPatienceWithController
                          : is_foreign ? kPatienceWithOtherSchedulers
                                       : Duration());
  }
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) return;
  if (is_simulated_ || handle_->leads()) return due_.push_back(key);
  // A standby keeps only the intents, which it finds again in its first sweep as the leader.
  const Job& job = found->second;
  if (!job.is_busy && job.users.empty() && (claim == nullptr || !claim->intent)) jobs_.erase(found);
}

void ClaimWriter::reconcile() {
  if (is_simulated_) return;
  if (!jobs_.empty() && handle_->now() >= next_sweep_) {
    const auto first = std::ssize(due_);
    for (const auto& entry : jobs_) due_.push_back(entry.first);
    std::sort(due_.begin() + first, due_.end());
    next_sweep_ = handle_->now() + seconds(1);
    handle_->at(next_sweep_, [] {});
  }
  while (!due_.empty()) {
    for (const std::string& key : std::exchange(due_, {})) advance(key);
  }
}

// Looks at the claim as the view shows it, and takes the one next step.
void ClaimWriter::advance(const std::string& key) {
  const auto found = jobs_.find(key);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  const Ptr<ResourceClaim> claim = cluster_.get<ResourceClaim>(job.subject->ns, job.subject->name);
  settle(job, claim.get());
  if (job.is_busy) return;
  if (job.written_version && *job.written_version != (claim ? claim->resource_version : "")) {
    job.written_version.reset();
    job.resume_at = {};
  }
  if (handle_->now() < job.resume_at) return;
  if (std::exchange(job.written_version, std::nullopt)) fail_users(job, "the watch has not shown the last write");
  if (job.writes_without_progress >= kMostWritesWithoutProgress) {
    fail_users(job, "it keeps changing, or writes to it have no effect");
    job.writes_without_progress = 0;
    job.resume_at = handle_->now() + kPauseAfterRefusal;
    return;
  }
  const bool goes_on =
      store_allocation(job, claim.get()) || (claim && (store_consumers(job, *claim) || clean_up(job, *claim)));
  if (goes_on || !job.users.empty()) return;
  drop_allocation(job);
  jobs_.erase(found);
}

void ClaimWriter::store_at_once(const std::function<void(Ptr<ResourceClaim>)>& put) {
  for (const std::string& key : std::exchange(due_, {})) {
    const auto found = jobs_.find(key);
    if (found == jobs_.end()) continue;
    Job& job = found->second;
    Ptr<ResourceClaim> claim = cluster_.get<ResourceClaim>(job.subject->ns, job.subject->name);
    if (Ptr<ResourceClaim> next = final_version(job, claim.get())) {
      put(std::move(next));
      job.subject = claim = cluster_.get<ResourceClaim>(job.subject->ns, job.subject->name);
    }
    settle(job, claim.get());
    if (!job.users.empty()) continue;
    drop_allocation(job);
    jobs_.erase(key);
  }
}

// The claim as it would be after all the writes that the job calls for, or null if there are none.
Ptr<ResourceClaim> ClaimWriter::final_version(Job& job, const ResourceClaim* claim) const {
  const bool is_awaited = std::ranges::any_of(job.users, [](const User& each) { return each.done != nullptr; });
  const bool creates = job.allocation && !job.subject->is_stored;
  if (creates ? !is_awaited : claim == nullptr) return nullptr;
  const auto next = std::make_shared<ResourceClaim>(creates ? *job.subject : *claim);
  if (creates) next->annotations.set(kExtendedClaimAnnotation, "true");
  next->is_stored = true;
  next->intent.reset();
  if (std::exchange(job.to_deallocate, nullptr) && job.users.empty()) {
    next->allocation = nullptr;
    next->reserved_for.clear();
    if (job.uid_to_delete) next->owner_uid.clear();
    return next;
  }
  const std::size_t left = std::erase_if(next->reserved_for, [&](const Consumer& each) {
    return std::ranges::count(job.leavers, each.uid) != 0 && handle_->find_pending(each.uid);
  });
  job.leavers.clear();
  if (is_awaited && !next->allocation) next->allocation = job.allocation;
  for (User& user : job.users) {
    if (!user.done || !next->allocation) continue;
    user.first_version.reset();
    if (next->is_reserved_for(user.pod_uid)) continue;
    if (next->reserved_for.size() < kMostConsumers) {
      next->reserved_for.push_back(consumer_of(*user.pod));
    } else {
      std::exchange(user.done, nullptr)(Status::error("claim " + next->key() + " is reserved for 256 pods already"));
    }
  }
  return is_awaited || left != 0 || claim->intent ? next : nullptr;
}

std::optional<Status> ClaimWriter::outcome_for(Job& job, User& user, const ResourceClaim* claim) {
  const auto error = [&](const char* cause) { return Status::error("claim " + job.subject->key() + cause); };
  const bool is_reserved = job.allocation && user.allocation == job.allocation;
  if (claim == nullptr) return is_reserved ? std::nullopt : std::optional(error(" got deleted in the meantime"));
  if (claim->terminating || (claim->uid != user.claim_uid && claim->owner_uid != user.pod_uid))
    return error(" got deleted in the meantime");
  if (!claim->unreadable.empty()) return error(" can no longer be read");
  if (!claim->allocation) return is_reserved ? std::nullopt : std::optional(error(" got deallocated in the meantime"));
  if (claim->allocation != user.allocation && *claim->allocation != *user.allocation)
    return error(" got allocated elsewhere in the meantime");
  if (!claim->is_reserved_for(user.pod_uid) || claim->resource_version == user.first_version) {
    user.stored_at = kNever;
    return std::nullopt;
  }
  // No driver runs in a simulation, so binding conditions are taken to be met.
  return is_simulated_ ? Status::success() : outcome_once_stored(job, user, *claim);
}

std::optional<Status> ClaimWriter::outcome_once_stored(Job& job, User& user, const ResourceClaim& claim) {
  const Time now = handle_->now();
  if (user.stored_at == kNever) {
    user.stored_at = now;
    job.writes_without_progress = 0;
    if (claim.readiness == Readiness::kPending) {
      handle_->record_event({"v1", "Pod", user.pod->ns(), user.pod->name, user.pod_uid, false,
                             "BindingConditionsPending", "Scheduling",
                             "waiting for the binding conditions of claim " + claim.key()});
    }
  }
  // Once another pod may be running with the allocation, giving it up would only add to the harm.
  const bool may_yield = std::ranges::all_of(claim.reserved_for, [&](const Consumer& each) {
    return std::ranges::count(job.users, each.uid, &User::pod_uid) != 0;
  });
  if (const std::optional<DeviceId> device =
          may_yield ? inventory_.find_overallocated(claim.uses(), true) : std::nullopt) {
    job.to_deallocate = cluster_.get<ResourceClaim>(claim.ns, claim.name);
    return Status::error("claim " + claim.key() + " gives way: " + overallocated(*device));
  }
  if (claim.has_failed_to_bind(now, user.binding_timeout) ||
      (claim.readiness == Readiness::kPending && now - user.stored_at > user.binding_timeout)) {
    return Status::error(
        "claim " + claim.key() +
        (claim.readiness == Readiness::kFailed ? " failed to bind" : " timed out waiting for its binding conditions"));
  }
  const bool awaits_rival = may_yield && rivals_.should_wait(user.stored_at, now);
  return claim.readiness == Readiness::kReady && !awaits_rival ? std::optional(Status::success()) : std::nullopt;
}

void ClaimWriter::settle(Job& job, const ResourceClaim* claim) {
  // A claim that was to be created has come. A late create of an earlier attempt may have other requests.
  if (job.allocation && !job.subject->is_stored && claim != nullptr && claim->spec &&
      claim->owner_uid == job.subject->owner_uid) {
    const auto is_met = [&](const Request& request) { return job.allocation->meets(request.name); };
    const auto& requests = claim->spec->requests;
    if (std::ranges::all_of(requests, is_met) &&
        std::ssize(requests) == std::ranges::count_if(job.subject->spec->requests, is_met))
      job.subject = cluster_.get<ResourceClaim>(claim->ns, claim->name);
  }
  const bool is_same = job.subject->is_stored ? claim != nullptr && claim->uid == job.subject->uid : claim == nullptr;
  if (!is_same || (claim != nullptr && claim->allocation)) drop_allocation(job);
  std::vector<std::pair<std::string, Status>> outcomes;
  for (User& user : job.users) {
    if (std::optional<Status> outcome = user.done ? outcome_for(job, user, claim) : std::nullopt)
      outcomes.emplace_back(user.pod_uid, std::move(*outcome));
  }
  for (auto& [uid, outcome] : outcomes) {
    const auto user = std::ranges::find(job.users, uid, &User::pod_uid);
    const Done done = std::move(user->done);
    job.users.erase(user);
    job.writes_without_progress = 0;
    done(std::move(outcome));
  }
}

// Their allocation stays until they are unreserved.
void ClaimWriter::fail_users(Job& job, const std::string& cause) {
  for (User& user : job.users) {
    if (user.done)
      std::exchange(user.done, nullptr)(Status::error("writing claim " + job.subject->key() + ": " + cause));
  }
}

// This and the next two return whether the job has more to do.
bool ClaimWriter::store_allocation(Job& job, const ResourceClaim* claim) {
  const auto first = std::ranges::find_if(job.users, [](const User& each) { return each.done != nullptr; });
  if (!job.allocation || first == job.users.end()) return false;
  const Intent intent{*scheduler_names_.begin(), job.allocation->uses()};
  if (claim == nullptr || claim->intent != intent) {
    Turns& turns = turns_[job.subject->ns];
    if (turns.taken == kTurnsPerNamespace) {
      turns.waiting.push_back(job.subject->key());
      return job.is_busy = true;
    }
    ++turns.taken;
    send(job,
         claim == nullptr ? create_extended_claim(*first->pod, *job.subject, *job.allocation, intent)
                          : annotate_claim(*claim, kIntentAnnotation, intent.text(), true, job.encoding),
         true);
    return true;
  }
  if (!is_committed(job, *claim)) return true;
  if (const std::optional<DeviceId> device = inventory_.find_overallocated(intent.uses, false)) {
    fail_users(job, overallocated(*device));
    return true;
  }
  // An overlap is better avoided than undone: kube-scheduler takes a device for free once any claim has given it up.
  if (rivals_.should_wait(first->waits_since, handle_->now())) return true;
  send(job, set_allocation(*claim, *job.allocation, handle_->now(), {consumer_of(*first->pod)}));
  return true;
}

bool ClaimWriter::store_consumers(Job& job, const ResourceClaim& claim) {
  std::vector<Consumer> consumers = claim.reserved_for;
  bool is_awaited = false;
  for (const User& user : job.users) {
    if (!user.done || user.stored_at != kNever) continue;
    is_awaited = true;
    // The server refuses a longer list. Only the pods that do not fit in are to get that refusal.
    const bool has_room = consumers.size() < kMostConsumers || consumers.size() == claim.reserved_for.size();
    if (has_room && !claim.is_reserved_for(user.pod_uid)) consumers.push_back(consumer_of(*user.pod));
  }
  if (!is_awaited) return false;
  send(job, consumers != claim.reserved_for
                ? set_consumers(claim, consumers, job.encoding)
                : annotate_claim(claim, kFenceAnnotation, claim.resource_version, false, job.encoding));
  return true;
}

bool ClaimWriter::clean_up(Job& job, const ResourceClaim& claim) {
  if (claim.intent) {
    if (handle_->now() >= job.fence_after) send(job, annotate_claim(claim, kIntentAnnotation, "", false, job.encoding));
    return true;
  }
  if (job.to_deallocate && job.to_deallocate->resource_version == claim.resource_version && claim.allocation &&
      job.users.empty()) {
    if (is_committed(job, claim)) send(job, clear_status(claim));
    return true;
  }
  job.to_deallocate = nullptr;
  if (job.uid_to_delete == claim.uid && !claim.allocation && !claim.terminating && job.users.empty()) {
    if (is_committed(job, claim)) send(job, claim.has_finalizer() ? remove_finalizer(claim) : delete_claim(claim));
    return true;
  }
  job.uid_to_delete.reset();
  // A pod that is bound stays. One that has gone is left to the claim controller, which then also frees the devices.
  std::erase_if(job.leavers,
                [&](const std::string& uid) { return !claim.is_reserved_for(uid) || !handle_->find_pending(uid); });
  if (job.leavers.empty()) return false;
  if (!is_committed(job, claim)) return true;
  std::vector<Consumer> consumers = claim.reserved_for;
  std::erase_if(consumers, [&](const Consumer& each) { return std::ranges::count(job.leavers, each.uid) != 0; });
  send(job, set_consumers(claim, consumers, job.encoding));
  return true;
}

// Whether this process has proved, since it saw this version, that it still leads. If not, asks for the proof.
bool ClaimWriter::is_committed(Job& job, const ResourceClaim& claim) {
  if (job.committed_version == claim.resource_version) return true;
  job.is_busy = true;
  handle_->records().after_commit([this, &job, version = claim.resource_version] {
    job.is_busy = false;
    job.committed_version = version;
    due_.push_back(job.subject->key());
  });
  return false;
}

void ClaimWriter::send(Job& job, ApiWrite write, bool takes_turn) {
  job.is_busy = true;
  ++job.writes_without_progress;
  const bool may_use_protobuf = job.encoding == Encoding::kJson && write.verb == ApiWrite::Verb::kPatch;
  WriteDone done = [this, &job, version = write.resource_version, may_use_protobuf,
                    takes_turn](const absl::Status& outcome) {
    if (takes_turn) end_turn(job.subject->ns);
    answered(job, version, may_use_protobuf, outcome);
  };
  handle_->write(std::move(write), std::move(done));
}

void ClaimWriter::answered(Job& job, const std::string& version, bool may_use_protobuf, const absl::Status& outcome) {
  job.is_busy = false;
  due_.push_back(job.subject->key());
  if (outcome.ok() || absl::IsAborted(outcome) || (absl::IsNotFound(outcome) && !version.empty())) {
    job.written_version = version;
    job.resume_at = handle_->now() + kLongestWatchDelay;
  } else if (absl::IsInvalidArgument(outcome) && may_use_protobuf &&
             outcome.message().find("is invalid") != std::string::npos) {
    job.encoding = Encoding::kProtobuf;
  } else {
    fail_users(job, std::string(outcome.message()));
    job.resume_at = handle_->now() + (is_worth_repeating(outcome) ? Duration(seconds(1)) : kPauseAfterRefusal);
  }
}

// A job that is woken may no longer need its turn, so all that wait are woken once no turn is left to end.
void ClaimWriter::end_turn(const std::string& ns) {
  Turns& turns = turns_.at(ns);
  --turns.taken;
  for (bool is_first = true; !turns.waiting.empty() && (is_first || turns.taken == 0); is_first = false) {
    jobs_.at(turns.waiting.front()).is_busy = false;
    due_.push_back(std::move(turns.waiting.front()));
    turns.waiting.pop_front();
  }
  if (turns.taken == 0) turns_.erase(ns);
}

}  // namespace berth::devices
