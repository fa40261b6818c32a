#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "framework/policy/policy_index.h"

namespace berth {

struct LedgerPosition {
  std::uint64_t epoch = 0;  // Random, and new with each term. 0: never written.
  std::uint64_t sequence = 0;
  bool operator==(const LedgerPosition&) const = default;
};

// A Binding that may still land.
struct Grant {
  std::string pod_uid;
  std::string pod;  // NAMESPACE/NAME, as is `policy` below.
  std::string resource_version;
  std::string node;
  Resources requests;
  Labels labels;
  bool operator==(const Grant&) const = default;
};

// A bound pod that counts under a policy.
struct LedgerMember {
  std::string policy;
  std::string pod_uid;
  std::string pod;
  std::string group;
  std::string unit;  // Empty outside every unit.
  Resources requests;

  [[nodiscard]] std::string key() const { return policy + ' ' + pod_uid; }
  bool operator==(const LedgerMember&) const = default;
};

struct LedgerCount {
  std::string policy;
  std::string group;
  std::string unit;
  std::int64_t pods = 0;  // 0 removes the count.
  Resources requests;

  [[nodiscard]] std::string key() const { return policy + ' ' + group + ' ' + unit; }
  bool operator==(const LedgerCount&) const = default;
};

// Applied whole or not at all, in the order of its fields.
struct LedgerBatch {
  LedgerPosition position;
  bool replaces_all = false;
  std::vector<std::string> settled;  // Pod UIDs.
  std::vector<Grant> grants;
  std::vector<std::string> departed;  // Members' keys.
  std::vector<LedgerMember> members;
  std::vector<LedgerCount> counts;

  [[nodiscard]] std::size_t records() const {
    return settled.size() + grants.size() + departed.size() + members.size() + counts.size();
  }
  bool operator==(const LedgerBatch&) const = default;
};

using BatchPtr = std::shared_ptr<const LedgerBatch>;

struct LedgerState {
  LedgerPosition position;
  std::map<std::string, Grant> grants;  // By pod UID.
  std::map<std::string, LedgerMember> members;
  std::map<std::string, LedgerCount> counts;

  void apply(const LedgerBatch& batch);
  [[nodiscard]] LedgerBatch snapshot() const;
  // Adds the counts that `batch`'s members and departures change.
  void add_counts(LedgerBatch& batch) const;
  // One line for each pod or count that is not as in `truth`.
  [[nodiscard]] std::vector<std::string> differences_from(const LedgerState& truth) const;
};

// Nothing for a pod that is only reserved, or does not count.
std::optional<LedgerMember> ledger_member(const PolicyBook& book, const PolicyBook::Member& member);
// The members and counts that the cluster shows, as a batch that replaces all.
LedgerBatch census(const PolicyIndex& index);

}  // namespace berth
