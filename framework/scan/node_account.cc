#include "framework/scan/node_account.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "framework/model/matching.h"

namespace berth {

bool NodeAccount::has_room(const Resources& requests, std::uint64_t unchecked) const {
  bool fits = true;
  requests.for_each([&](std::string_view name, std::int64_t amount) {
    fits &= (unchecked & 1U) != 0 || amount <= __int128{node_->allocatable.get(name)} - requested_.get(name);
    unchecked = unchecked >> 1U | std::uint64_t{1} << 63U;  // Amounts past the 64th go unchecked.
  });
  return fits;
}

bool NodeAccount::has_free_ports(const PodClaims& claims) const {
  return std::ranges::none_of(
      pods_, [&](const PodRecord& other) { return other.claims && ports_clash(claims.ports, other.claims->ports); });
}

bool NodeAccount::can_attach(const PodClaims& claims) const {
  for (const auto& limit : claims.attach_limits) {
    std::set<std::string_view> volumes;
    const auto attach = [&](const PodClaims& each) {
      for (const Attachment& attachment : each.attachments) {
        if (attachment.driver == limit.first) volumes.insert(attachment.volume);
      }
    };
    for (const PodRecord& other : pods_) {
      if (other.claims) attach(*other.claims);
    }
    const std::size_t attached = volumes.size();
    attach(claims);
    if (volumes.size() > attached && std::cmp_greater(volumes.size(), limit.second)) return false;
  }
  return true;
}

bool NodeAccount::accepts(const PodRecord& pod, const ReservationChecks& checks) const {
  if (!node_ || !has_room(pod.demand->requests, checks.unchecked_requests)) return false;
  if (!pod.claims) return true;
  return (!checks.host_ports || has_free_ports(*pod.claims)) && (!checks.attach_limits || can_attach(*pod.claims));
}

void NodeAccount::add(const PodRecord& pod) {
  pods_.push_back(pod);
  lowest_priority_ = std::min(lowest_priority_, pod.priority);
  requested_ += pod.demand->requests;
  padded_ += pod.demand->padded_when_placed;
}

void NodeAccount::remove(PodId id) {
  const auto found = std::ranges::find(pods_, id, &PodRecord::id);
  if (found == pods_.end()) return;
  requested_ -= found->demand->requests;
  padded_ -= found->demand->padded_when_placed;
  const bool was_lowest = found->priority == lowest_priority_;
  std::swap(*found, pods_.back());
  pods_.pop_back();
  if (!was_lowest) return;
  lowest_priority_ = std::numeric_limits<std::int32_t>::max();
  for (const PodRecord& pod : pods_) lowest_priority_ = std::min(lowest_priority_, pod.priority);
}

bool NodeAccount::apply(const NodeEdit& edit) {
  switch (edit.type) {
    case NodeEdit::Type::kSetNode:
      node_ = edit.node;
      tie_break_ = edit.number;
      node_is_new_ = true;
      break;
    case NodeEdit::Type::kRemoveNode:
      *this = {};
      was_removed_ = true;
      break;
    case NodeEdit::Type::kReserve:
      if (!accepts(edit.pod, edit.checks)) return false;
      add(edit.pod);
      break;
    case NodeEdit::Type::kUpdatePod:
      remove(edit.pod.id);
      [[fallthrough]];
    case NodeEdit::Type::kAddPod:
      add(edit.pod);
      break;
    case NodeEdit::Type::kRemovePod:
      remove(edit.pod.id);
      break;
    case NodeEdit::Type::kNominees:
      nominees_ = static_cast<std::uint32_t>(edit.number);
      break;
  }
  return true;
}

NodeReport NodeAccount::report(std::optional<std::int32_t> preemptor) {
  NodeReport report{.exists = node_ != nullptr, .was_removed = std::exchange(was_removed_, false)};
  if (!node_) return report;
  if (std::exchange(node_is_new_, false)) report.new_node = node_;
  report.tie_break = tie_break_;
  report.nominees = nominees_;
  report.lowest_priority = lowest_priority_;
  report.allocatable = node_->allocatable;
  report.requested = requested_;
  report.padded = padded_;
  if (preemptor && report.lowest_priority < *preemptor) report.evictions = std::make_unique<EvictionOrder>(pods_);
  return report;
}

}  // namespace berth
