#include "plugins/gangs/demand.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <tuple>

#include "framework/model/cache_key.h"
#include "plugins/devices/group_devices.h"
#include "plugins/gangs/sub_groups.h"

namespace berth::gangs {
namespace {

// A job that starts again makes all of its pods within this time.
constexpr Duration kRestartTakes = std::chrono::seconds(30);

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

// Leaves out the labels that operators give a pod for its own number or name.
std::string kind_key(const Pod& pod, const Resources& needs) {
  const PodShape& shape = *pod.shape;
  std::string key = CacheKey::of(needs, shape.priority, task_of(pod), shape.node_selector, shape.node_affinity.required,
                                 shape.tolerations, shape.affinity.required, shape.anti_affinity.required, shape.spread,
                                 shape.host_ports, shape.volumes, shape.has_resource_claims);
  for (const auto& [name, value] : shape.labels) {
    if (value != pod.name && !std::ranges::all_of(value, absl::ascii_isdigit)) key.append(name).append(value);
  }
  return key;
}

void sort_into_kinds(GangDemand& demand, Handle& handle, DomainCache& domains) {
  const auto& devices = handle.cluster().index<devices::GroupDevices>();
  absl::flat_hash_map<std::string, std::size_t> by_key;
  for (std::size_t i = 0; i < demand.members.size(); ++i) {
    const Pod& pod = *demand.members[i];
    std::size_t number = i > 0 ? demand.kind_numbers.back() : 0;
    if (i == 0 || pod.shape != demand.members[i - 1]->shape || devices.wants_devices(pod)) {
      Resources needs = domains.needs_of(pod);
      number = by_key.try_emplace(kind_key(pod, needs) + devices.key_of_claims(pod), by_key.size()).first->second;
      if (number == demand.kinds.size())
        demand.kinds.push_back({&pod, std::move(needs), domains.open_to(*handle.profile_for(pod), *pod.shape)});
    }
    demand.kind_numbers.push_back(number);
    demand.kinds[number].members.push_back(i);
  }
}

// Volcano counts succeeded members towards the minimum, so that the retry of a job's last pod runs alone. A job that
// starts again deletes them unseen, so they count only once it is clear that they are not being replaced.
std::size_t succeeded_members(const Gang& gang, Time now, Time& known_at) {
  const std::size_t succeeded = gang.ends.unless_failed();
  const std::size_t pending = gang.pending.size();
  if (gang.api != Api::kVolcano || pending >= gang.minimum() || pending + succeeded < gang.minimum()) return 0;
  Time newest{};
  for (const auto& [uid, pod] : gang.pending) newest = std::max(newest, pod->created);
  if (!gang.ends.are_seen || now >= newest + kRestartTakes) return succeeded;
  known_at = newest + kRestartTakes;
  return 0;
}

}  // namespace

GangDemand::GangDemand(const Gang& gang, Handle& handle, const Draft& draft, DomainCache& domains) {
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
  const std::size_t succeeded = gang.staying() == 0 ? succeeded_members(gang, handle.now(), obstacle_lapses) : 0;
  counts_succeeded = succeeded > 0;
  const std::size_t minimum = has_been_whole ? 0 : spec.min_member - std::min(departed + succeeded, spec.min_member);
  if (gang.pending.size() + gang.staying() < minimum) {
    obstacle = too_few(gang);
    return;
  }

  if (!has_been_whole && !counts_succeeded)
    needed_by_task.insert(spec.min_task_member.begin(), spec.min_task_member.end());
  const auto count_mate = [&](const Pod& pod) {
    ++mates;
    if (const auto task = needed_by_task.find(task_of(pod)); task != needed_by_task.end() && task->second > 0)
      --task->second;
  };
  std::vector<const Cluster::Placement*> placed_mates;
  const auto note_node = [&](const std::string& uid) {
    const bool matters = !spec.topology.empty() || !spec.sub_groups.empty();
    if (const auto* placed = matters ? cluster.find_placed(uid) : nullptr) placed_mates.push_back(placed);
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
  sort_into_kinds(*this, handle, domains);
  whole = {&spec, std::vector<std::size_t>(members.size())};
  std::iota(whole.members.begin(), whole.members.end(), 0);
  for (const Cluster::Placement* mate : placed_mates) whole.mates_nodes.push_back(mate->node);
  divide_into_sub_groups(*this, cluster, gang, placed_mates);
}

}  // namespace berth::gangs
