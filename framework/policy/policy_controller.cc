#include "framework/policy/policy_controller.h"

#include <absl/status/status.h>

#include <chrono>
#include <map>
#include <utility>
#include <variant>
#include <vector>

#include "framework/policy/deletion_cost.h"
#include "framework/policy/policy_status.h"
#include "framework/policy/scale_down.h"

namespace berth {
namespace {

constexpr Duration kCoalesceFor = std::chrono::milliseconds(500);
constexpr std::size_t kMaxWrites = 1024;

}  // namespace

PolicyController::PolicyController(Scheduler& scheduler, std::function<bool()> may_write)
    : scheduler_(scheduler),
      handle_(scheduler.handle()),
      index_(handle_.cluster().index<PolicyIndex>()),
      may_write_(std::move(may_write)) {
  index_.add_listener(this);
}

void PolicyController::member_changed(const PolicyBook& book, const Pod& /*pod*/) { stale_.insert(book.serial()); }

void PolicyController::books_changed(bool rebuilt) {
  all_stale_ = true;
  if (rebuilt) stale_.clear();
}

void PolicyController::stray_cost(const Pod& pod) { strays_.insert(pod.uid); }

void PolicyController::after_change(const Change& change) {
  all_stale_ |= object_as<ResourcePolicy>(&change.object) != nullptr;
  const auto* pod = std::get_if<PodPtr>(&change.object);
  if (pod == nullptr) return;
  if (change.deleted) strays_.erase((*pod)->uid);
  for (const PolicyBook* book : index_.books_selecting(*(*pod)->shape)) stale_.insert(book->serial());
}

void PolicyController::on_pause() {
  if (pass_is_due_ || (!all_stale_ && stale_.empty() && strays_.empty()) || !may_write_()) return;
  pass_is_due_ = true;
  // A pass reads every pod of a policy, so a large cluster gets fewer.
  const Duration by_size = std::chrono::microseconds(20) * handle_.cluster().placed().size();
  handle_.at(handle_.now() + kCoalesceFor + by_size, [this] {
    pass_is_due_ = false;
    if (may_write_()) reconcile();
  });
}

void PolicyController::reconcile() {
  std::map<const PolicyBook*, std::vector<PodPtr>> due;
  index_.for_each_book([&](const PolicyBook& book) {
    if (all_stale_ || stale_.contains(book.serial())) due[&book];
  });
  all_stale_ = false;
  stale_.clear();
  remove_stray_costs();
  if (due.empty()) return;
  for (const PodPtr& pod : scheduler_.pending_pods()) {
    if (handle_.cluster().find_placed(pod->uid) != nullptr) continue;
    for (const PolicyBook* book : index_.books_selecting(*pod->shape)) {
      if (due.contains(book)) due[book].push_back(pod);
    }
  }
  for (const auto& [book, pending] : due) {
    correct_costs(*book);
    PolicyStatus status = status_of(index_, *book, pending, handle_.now());
    if (status == book->policy()->status) continue;
    handle_.outbox().send(WritePolicyStatus{book->policy(), std::move(status)},
                          [this](const absl::Status& outcome) { all_stale_ |= is_worth_repeating(outcome); });
  }
}

void PolicyController::correct_costs(const PolicyBook& book) {
  for (const auto& [member, cost] : plan_deletion_costs(handle_.cluster(), book)) {
    const Pod& pod = *member->pod;
    if (pod.node_name.empty() || has_foreign_cost(pod) || own_cost(pod) == cost ||
        index_.books_selecting(*pod.shape).size() > 1)
      continue;
    AnnotatePod write{handle_.cluster().find_placed(pod.uid)->pod};
    write_cost(cost, write.set);
    if (!annotate(std::move(write))) stale_.insert(book.serial());
  }
}

void PolicyController::remove_stray_costs() {
  std::erase_if(strays_, [&](const std::string& uid) {
    const Cluster::Placement* placed = handle_.cluster().find_placed(uid);
    if (placed == nullptr || !placed->pod->annotations.contains(kCostMarkAnnotation) ||
        !index_.books_selecting(*placed->pod->shape).empty())
      return true;
    AnnotatePod write{placed->pod, {}, {std::string(kCostMarkAnnotation)}};
    if (!has_foreign_cost(*placed->pod)) write.remove.emplace_back(kDeletionCostAnnotation);
    return annotate(std::move(write));
  });
}

bool PolicyController::annotate(AnnotatePod write) {
  const std::string uid = write.pod->uid;
  if (being_annotated_.size() >= kMaxWrites || !being_annotated_.insert(uid).second) return false;
  handle_.outbox().send(std::move(write), [this, uid](const absl::Status& outcome) {
    being_annotated_.erase(uid);
    if (!is_worth_repeating(outcome)) return;
    all_stale_ = true;
    strays_.insert(uid);
  });
  return true;
}

}  // namespace berth
