#include "framework/ledger/ledger_state.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

template <class T>
std::vector<T> values_of(const std::map<std::string, T>& map) {
  std::vector<T> values;
  values.reserve(map.size());
  for (const auto& [key, value] : map) values.push_back(value);
  return values;
}

std::string describe(const LedgerMember& member) {
  return member.policy + ": pod " + member.pod + " in unit \"" + member.unit + "\"";
}

std::string describe(const LedgerCount& count) {
  return count.policy + ": a count of " + std::to_string(count.pods) + " in unit \"" + count.unit + "\"" +
         (count.group.empty() ? "" : " for " + count.group);
}

template <class T>
void list_missing(const std::map<std::string, T>& from, const std::map<std::string, T>& other, const char* remark,
                  std::vector<std::string>& lines) {
  for (const auto& [key, value] : from) {
    const auto found = other.find(key);
    if (found == other.end() || found->second != value) lines.push_back(describe(value) + remark);
  }
}

}  // namespace

void LedgerState::apply(const LedgerBatch& batch) {
  if (batch.replaces_all) *this = {};
  position = batch.position;
  for (const std::string& uid : batch.settled) grants.erase(uid);
  for (const Grant& grant : batch.grants) grants[grant.pod_uid] = grant;
  for (const std::string& key : batch.departed) members.erase(key);
  for (const LedgerMember& member : batch.members) members[member.key()] = member;
  for (const LedgerCount& count : batch.counts) {
    counts[count.key()] = count;
    if (count.pods == 0) counts.erase(count.key());
  }
}

LedgerBatch LedgerState::snapshot() const {
  return {position, true, {}, values_of(grants), {}, values_of(members), values_of(counts)};
}

void LedgerState::add_counts(LedgerBatch& batch) const {
  std::map<std::string, LedgerCount> changed;
  const auto count_of = [&](const LedgerMember& member) -> LedgerCount& {
    const LedgerCount none{member.policy, member.group, member.unit};
    const auto known = counts.find(none.key());
    return changed.try_emplace(none.key(), known != counts.end() ? known->second : none).first->second;
  };
  const auto take_out = [&](const std::string& key) {
    const auto old = members.find(key);
    if (old == members.end()) return;
    LedgerCount& count = count_of(old->second);
    --count.pods;
    count.requests -= old->second.requests;
  };
  std::ranges::for_each(batch.departed, take_out);
  for (const LedgerMember& member : batch.members) {
    take_out(member.key());
    LedgerCount& count = count_of(member);
    ++count.pods;
    count.requests += member.requests;
  }
  batch.counts = values_of(changed);
}

std::vector<std::string> LedgerState::differences_from(const LedgerState& truth) const {
  std::vector<std::string> lines;
  list_missing(members, truth.members, " is in the ledger but not in the cluster", lines);
  list_missing(truth.members, members, " is in the cluster but not in the ledger", lines);
  list_missing(counts, truth.counts, " is in the ledger but not in the cluster", lines);
  list_missing(truth.counts, counts, " is in the cluster but not in the ledger", lines);
  return lines;
}

std::optional<LedgerMember> ledger_member(const PolicyBook& book, const PolicyBook::Member& member) {
  const Pod& pod = *member.pod;
  if (!member.counted || pod.node_name.empty()) return std::nullopt;
  return LedgerMember{
      book.policy()->key(), pod.uid, pod.key(), member.group->first, std::string(book.name_of(member.unit)),
      pod.requests()};
}

LedgerBatch census(const PolicyIndex& index) {
  LedgerBatch batch{.replaces_all = true};
  index.for_each_book([&](const PolicyBook& book) {
    for (const auto& [uid, member] : book.members()) {
      if (std::optional<LedgerMember> record = ledger_member(book, member)) batch.members.push_back(std::move(*record));
    }
  });
  LedgerState().add_counts(batch);
  return batch;
}

}  // namespace berth
