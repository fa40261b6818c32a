#include "plugins/gangs/demand.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace berth::gangs {
namespace {

// Devices are the scarcest, so they count first.
auto size_of(const Pod& pod) {
  const Resources& requests = pod.requests();
  __int128 devices = 0;
  for (const auto& [name, amount] : requests.scalars) devices += amount;
  return std::tuple(devices, requests.cpu_millis, requests.memory_bytes);
}

std::string too_few(const Gang& gang) {
  return fmt::format("{} waits until {} of its pods exist and have no scheduling gate", gang.title, gang.minimum());
}

}  // namespace

GangDemand::GangDemand(const Gang& gang, Handle& handle, const Draft& draft) {
  const Cluster& cluster = handle.cluster();
  if (!gang.group) {
    obstacle = fmt::format("{} ({}) does not exist, or Berth may not read it", gang.title, api_version_of(gang.api));
    return;
  }
  if (!gang.group->unreadable.empty()) {
    obstacle = "Berth cannot read " + gang.title + ": " + gang.group->unreadable;
    return;
  }
  const PodGroup::Spec& spec = gang.group->spec;
  const bool has_been_whole = gang.has_been_whole();
  // Members that have finished while the gang was being bound still count.
  const std::size_t departed =
      gang.is_recorded && gang.staying() != 0 ? gang.ever_bound - std::min(gang.ever_bound, gang.bound.size()) : 0;
  const std::size_t minimum = has_been_whole ? 0 : spec.min_member - std::min(departed, spec.min_member);
  if (gang.pending.size() + gang.staying() < minimum) {
    obstacle = too_few(gang);
    return;
  }

  if (!has_been_whole) needed_by_task.insert(spec.min_task_member.begin(), spec.min_task_member.end());
  const auto count_mate = [&](const Pod& pod) {
    ++mates;
    if (const auto task = needed_by_task.find(task_of(pod)); task != needed_by_task.end() && task->second > 0)
      --task->second;
  };
  const auto note_node = [&](const std::string& uid) {
    if (const auto* placed = spec.topology.empty() ? nullptr : cluster.find_placed(uid))
      mates_nodes.push_back(placed->node);
  };
  for (const auto& [uid, pod] : gang.bound) {
    if (gang.evicted.contains(uid)) continue;
    count_mate(*pod);
    note_node(uid);
  }
  std::vector<const Pod*> awaiting_grant;
  members.reserve(gang.pending.size());
  for (const auto& [uid, pod] : gang.pending) {
    if (draft.can_place(*pod)) {
      members.push_back(pod);
    } else if (cluster.find_placed(uid) != nullptr && !handle.is_being_evicted(uid)) {
      draft.is_granted(*pod) ? count_mate(*pod) : awaiting_grant.push_back(pod.get());
      note_node(uid);
    }
  }
  if (!awaiting_grant.empty() && mates == 0) {
    obstacle = "the first pods of " + gang.title + " are being bound";
    return;
  }
  // Once the gang has begun, a member that waited for the others' grants would only lose its room meanwhile.
  for (const Pod* pod : awaiting_grant) count_mate(*pod);

  std::size_t in_tasks = 0;
  for (const auto& [task, count] : needed_by_task) {
    in_tasks += count;
    const auto is_of_task = [task = task](const PodPtr& pod) { return task_of(*pod) == task; };
    if (std::cmp_greater_equal(std::ranges::count_if(members, is_of_task), count)) continue;
    obstacle = fmt::format("{} waits until {} pods of its task {} exist and have no scheduling gate", gang.title,
                           spec.min_task_member.find(task)->second, task);
  }
  needed = std::max<std::size_t>({1, in_tasks, minimum - std::min(mates, minimum)});
  if (members.size() < needed) obstacle = too_few(gang);
  if (!obstacle.empty()) return;

  const auto rank = [&](const Pod& pod) {
    return std::tuple(!needed_by_task.empty() && needed_by_task.contains(task_of(pod)), pod.priority(), size_of(pod));
  };
  std::ranges::sort(members, [&](const PodPtr& a, const PodPtr& b) {
    if (a->shape != b->shape && rank(*a) != rank(*b)) return rank(*a) > rank(*b);
    // Shorter names first, so that worker-2 comes before worker-10 and neighbours in rank share a node.
    return a->name.size() != b->name.size() ? a->name.size() < b->name.size() : a->name < b->name;
  });
}

}  // namespace berth::gangs
