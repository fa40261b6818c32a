#include "storage/format_1.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>

namespace berth {
namespace {

constexpr const char* kUnitPlugin = "ResourcePolicy";

// A key reads "PLUGIN POLICY GROUP RESOURCE UNIT".
std::optional<UnitCount> as_unit_count(const std::string& key, std::int64_t amount) {
  const std::vector<std::string> words = absl::StrSplit(key, absl::MaxSplits(' ', 4));
  if (words.size() != 5 || words[0] != kUnitPlugin) return std::nullopt;
  UnitCount count{words[1], words[2], words[4]};
  count.requests.set(words[3], amount);
  return count;
}

}  // namespace

void add_member(const Format1Member& member, LedgerState& ledger) {
  Holder& holder = ledger.holders.try_emplace(member.pod_uid, Holder{member.pod_uid, member.pod}).first->second;
  member.requests.for_each([&](std::string_view name, std::int64_t amount) {
    holder.holds.push_back(
        {fmt::format("{} {} {} {} {}", kUnitPlugin, member.policy, member.group, name, member.unit), amount});
  });
  std::ranges::sort(holder.holds, {}, &Hold::key);
}

std::vector<UnitCount> unit_counts(const LedgerState& ledger) {
  std::map<std::tuple<std::string, std::string, std::string>, Resources> sums;
  for (const auto& [key, tally] : ledger.tallies()) {
    if (const std::optional<UnitCount> count = tally.bound != 0 ? as_unit_count(key, tally.bound) : std::nullopt)
      sums[{count->policy, count->group, count->unit}] += count->requests;
  }
  std::vector<UnitCount> counts;
  counts.reserve(sums.size());
  for (const auto& [place, requests] : sums)
    counts.push_back({std::get<0>(place), std::get<1>(place), std::get<2>(place), requests});
  return counts;
}

std::string describe(const LedgerDifference& difference) {
  const Holder& holder = difference.holder;
  const char* where =
      difference.is_in_ledger ? "in the ledger but not in the cluster" : "in the cluster but not in the ledger";
  std::string others;
  std::optional<UnitCount> unit;
  for (const Hold& hold : holder.holds) {
    if (std::optional<UnitCount> count = as_unit_count(hold.key, hold.amount)) {
      unit = std::move(count);
    } else {
      others += fmt::format("{} {} of \"{}\"", others.empty() ? " with" : ",", hold.amount, hold.key);
    }
  }
  if (!unit) return fmt::format("pod {}{} is {}", holder.pod, others, where);
  return fmt::format("{}: pod {} in unit \"{}\"{} is {}", unit->policy, holder.pod, unit->unit, others, where);
}

}  // namespace berth
