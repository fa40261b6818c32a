#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/plugin/holds.h"

// The ledger's contents as plain values. Holds are kept here with their full keys and without their limits.
namespace berth {

struct LedgerPosition {
  std::uint64_t epoch = 0;  // Names one leader's term. It is random, and 0 in a ledger that was never written.
  std::uint64_t sequence = 0;
  bool operator==(const LedgerPosition&) const = default;
};

// Stands for a pod in the Lease. Two pods may have the same one, which costs a needless fence. It is the same in every
// process and release.
using PodDigest = std::uint32_t;
inline constexpr unsigned kPodDigestBits = 24;
PodDigest digest_of(std::string_view pod_uid);

// What the Lease says of the ledger. It is all that a successor without the ledger knows.
struct Commitment {
  LedgerPosition position;  // Of the last batch that a successor must have.
  bool no_open_grants = false;
  bool no_records = false;
  std::vector<std::string> scheduler_names;  // Only their pods can have open grants.
  // In order. Only these pods can have open grants. Absent if they are too many to list.
  std::optional<std::vector<PodDigest>> granted_pods;
  bool operator==(const Commitment&) const = default;
};

// A Binding that may still land.
struct Grant {
  std::string pod_uid;
  std::string pod;  // NAMESPACE/NAME
  std::string resource_version;
  std::string node;  // Empty if it is unknown: a leader without the whole ledger could not fence the pod.
  Resources requests;
  Holds holds;
  bool operator==(const Grant&) const = default;
};

// A bound pod that has holds.
struct BoundPod {
  std::string pod_uid;
  std::string pod;  // NAMESPACE/NAME
  Holds holds;      // In order of key.
  bool operator==(const BoundPod&) const = default;
};

// Applied whole or not at all, in the order of its fields.
struct LedgerBatch {
  LedgerPosition position;
  bool replaces_all = false;
  std::vector<std::string> settled;  // The pod UIDs of grants that are no longer open.
  std::vector<Grant> grants;
  std::vector<std::string> departed;  // The pod UIDs of former bound pods.
  std::vector<BoundPod> bound_pods;
  std::vector<std::string> erased;  // The keys of former records.
  std::vector<std::pair<std::string, std::string>> records;

  [[nodiscard]] std::size_t size() const {
    return settled.size() + grants.size() + departed.size() + bound_pods.size() + erased.size() + records.size();
  }
  bool operator==(const LedgerBatch&) const = default;
};

using BatchPtr = std::shared_ptr<const LedgerBatch>;

// A pod whose holds are in only one of the ledger and the cluster.
struct LedgerDifference {
  BoundPod bound_pod;
  bool is_in_ledger = false;
};

// One sentence, for the log and for `berth ledger verify`.
[[nodiscard]] std::string describe(const LedgerDifference& difference);

struct LedgerState {
  struct Tally {
    std::int64_t bound = 0;
    std::int64_t granted = 0;
    bool operator==(const Tally&) const = default;
  };

  LedgerPosition position;
  std::map<std::string, Grant> grants;         // By pod UID.
  std::map<std::string, BoundPod> bound_pods;  // By pod UID.
  std::map<std::string, std::string, std::less<>> records;

  void apply(const LedgerBatch& batch);
  [[nodiscard]] LedgerBatch snapshot() const;
  // See Commitment.
  [[nodiscard]] std::optional<std::vector<PodDigest>> granted_pods() const;
  [[nodiscard]] std::map<std::string, Tally> tallies() const;
  // A pod whose holds are not the same in both comes twice.
  [[nodiscard]] std::vector<LedgerDifference> differences_from(const std::map<std::string, BoundPod>& cluster) const;
};

}  // namespace berth
