#include "framework/ledger/ledger_state.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth {

// FNV-1a, folded.
PodDigest digest_of(std::string_view pod_uid) {
  std::uint32_t hash = 0x811c9dc5U;
  for (const unsigned char byte : pod_uid) hash = (hash ^ byte) * 0x01000193U;
  return (hash ^ hash >> kPodDigestBits) & ((1U << kPodDigestBits) - 1);
}

std::optional<std::vector<PodDigest>> LedgerState::granted_pods() const {
  constexpr std::size_t kMostListed = 2048;  // Each commit writes the list to etcd.
  if (grants.size() > kMostListed) return std::nullopt;
  std::vector<PodDigest> digests;
  digests.reserve(grants.size());
  for (const auto& [uid, grant] : grants) digests.push_back(digest_of(uid));
  std::ranges::sort(digests);
  return digests;
}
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

std::string describe(const LedgerDifference& difference) {
  std::string holds;
  for (const Hold& hold : difference.bound_pod.holds)
    holds += fmt::format("{}{} of \"{}\"", holds.empty() ? "" : ", ", hold.amount, hold.key);
  return fmt::format(
      "pod {} is {}, with {}", difference.bound_pod.pod,
      difference.is_in_ledger ? "in the ledger but not in the cluster" : "in the cluster but not in the ledger", holds);
}

void LedgerState::apply(const LedgerBatch& batch) {
  if (batch.replaces_all) *this = {};
  position = batch.position;
  for (const std::string& uid : batch.settled) grants.erase(uid);
  for (const Grant& grant : batch.grants) grants[grant.pod_uid] = grant;
  for (const std::string& uid : batch.departed) bound_pods.erase(uid);
  for (const BoundPod& bound_pod : batch.bound_pods) bound_pods[bound_pod.pod_uid] = bound_pod;
  for (const std::string& key : batch.erased) records.erase(key);
  for (const auto& [key, value] : batch.records) records[key] = value;
}

LedgerBatch LedgerState::snapshot() const {
  return {position, true, {}, values_of(grants), {}, values_of(bound_pods), {}, {records.begin(), records.end()}};
}

std::map<std::string, LedgerState::Tally> LedgerState::tallies() const {
  std::map<std::string, Tally> sums;
  for (const auto& [uid, bound_pod] : bound_pods) {
    for (const Hold& hold : bound_pod.holds) add_wrapping(sums[hold.key].bound, hold.amount);
  }
  for (const auto& [uid, grant] : grants) {
    for (const Hold& hold : grant.holds) add_wrapping(sums[hold.key].granted, hold.amount);
  }
  return sums;
}

std::vector<LedgerDifference> LedgerState::differences_from(const std::map<std::string, BoundPod>& cluster) const {
  std::vector<LedgerDifference> differences;
  for (const bool is_in_ledger : {true, false}) {
    const std::map<std::string, BoundPod>& other = is_in_ledger ? cluster : bound_pods;
    for (const auto& [uid, bound_pod] : is_in_ledger ? bound_pods : cluster) {
      const auto found = other.find(uid);
      if (found == other.end() || found->second != bound_pod) differences.push_back({bound_pod, is_in_ledger});
    }
  }
  return differences;
}

}  // namespace berth
