#include "framework/scheduler/lending.h"

#include <utility>

#include "framework/scheduler/applier.h"

namespace berth {

void Lending::set_enabled(bool on) { queue_.set_lending(on); }

std::vector<PodPtr> Lending::lend(std::size_t most) {
  std::vector<PodPtr> pods;
  while (pods.size() < most && hooks_.may_lend()) {
    Queue::Entry* entry = queue_.pop_lendable();
    if (entry == nullptr) break;
    entry->on_loan = true;
    hooks_.needs_leader(entry->pod) ? take_back(entry->pod->uid) : pods.push_back(entry->pod);
  }
  return pods;
}

bool Lending::adopt(std::string_view uid, std::string_view node_name) {
  const Queue::Entry* entry = queue_.find(uid);
  if (entry == nullptr || !entry->on_loan) return false;
  const Proposal proposal{.placements = {{entry->pod, std::string(node_name)}}};
  if (!hooks_.needs_leader(entry->pod) && applier_.apply(proposal, Applier::Tiers::kMustBeHighest).ok()) return true;
  take_back(uid);
  return false;
}

void Lending::take_back(std::string_view uid) {
  Queue::Entry* entry = queue_.find(uid);
  if (entry == nullptr || !std::exchange(entry->on_loan, false)) return;
  entry->leader_only = true;
  queue_.activate(*entry, "");
}

std::optional<std::string> Lending::pick(std::string_view uid) {
  const Queue::Entry* entry = queue_.find(uid);
  if (entry == nullptr || entry->ticket != 0 || hooks_.needs_leader(entry->pod)) return std::nullopt;
  withdraw(uid);
  CycleState state(handle_.now());
  const NodeInfo* node = cycle_.judge(*entry->profile, entry->pod, state, false).node;
  if (node == nullptr) return std::nullopt;
  handle_.cluster().place(entry->pod, node->id);
  return node->name();
}

void Lending::withdraw(std::string_view uid) {
  const Queue::Entry* entry = queue_.find(uid);
  if (entry != nullptr && entry->ticket == 0) applier_.announce(handle_.cluster().unplace(uid), {});
}

}  // namespace berth
