#include "framework/ledger/ledger_state.h"

namespace berth {
namespace {

template <class T>
std::vector<T> values_of(const std::map<std::string, T>& map) {
  std::vector<T> values;
  values.reserve(map.size());
  for (const auto& [key, value] : map) values.push_back(value);
  return values;
}

void add_wrapping(std::int64_t& sum, std::int64_t amount) {
  sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + static_cast<std::uint64_t>(amount));
}

}  // namespace

void LedgerState::apply(const LedgerBatch& batch) {
  if (batch.replaces_all) *this = {};
  position = batch.position;
  for (const std::string& uid : batch.settled) grants.erase(uid);
  for (const Grant& grant : batch.grants) grants[grant.pod_uid] = grant;
  for (const std::string& uid : batch.departed) holders.erase(uid);
  for (const Holder& holder : batch.holders) holders[holder.pod_uid] = holder;
  for (const std::string& key : batch.erased) records.erase(key);
  for (const auto& [key, value] : batch.records) records[key] = value;
}

LedgerBatch LedgerState::snapshot() const {
  return {position, true, {}, values_of(grants), {}, values_of(holders), {}, {records.begin(), records.end()}};
}

std::map<std::string, LedgerState::Tally> LedgerState::tallies() const {
  std::map<std::string, Tally> sums;
  for (const auto& [uid, holder] : holders) {
    for (const Hold& hold : holder.holds) add_wrapping(sums[hold.key].bound, hold.amount);
  }
  for (const auto& [uid, grant] : grants) {
    for (const Hold& hold : grant.holds) add_wrapping(sums[hold.key].granted, hold.amount);
  }
  return sums;
}

std::vector<LedgerDifference> LedgerState::differences_from(const std::map<std::string, Holder>& cluster) const {
  std::vector<LedgerDifference> differences;
  for (const bool is_in_ledger : {true, false}) {
    const std::map<std::string, Holder>& other = is_in_ledger ? cluster : holders;
    for (const auto& [uid, holder] : is_in_ledger ? holders : cluster) {
      const auto found = other.find(uid);
      if (found == other.end() || found->second != holder) differences.push_back({holder, is_in_ledger});
    }
  }
  return differences;
}

}  // namespace berth
