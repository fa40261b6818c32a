#include "storage/format_1.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

namespace berth {

void add_member(const Format1Member& member, LedgerState& ledger) {
  BoundPod& bound_pod =
      ledger.bound_pods.try_emplace(member.pod_uid, BoundPod{member.pod_uid, member.pod}).first->second;
  member.requests.for_each([&](std::string_view name, std::int64_t amount) {
    bound_pod.holds.push_back(
        {fmt::format("ResourcePolicy {} {} {} {}", member.policy, member.group, name, member.unit), amount});
  });
  std::ranges::sort(bound_pod.holds, {}, &Hold::key);
}

}  // namespace berth
