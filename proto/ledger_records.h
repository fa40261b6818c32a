#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "framework/ledger/ledger_state.h"

namespace berth {

inline constexpr std::uint32_t kLedgerFormat = 2;

struct LedgerHeader {
  std::uint32_t format = kLedgerFormat;
  std::string cluster;  // The UID of its kube-system namespace.
  LedgerPosition position;
  bool lost_history = false;  // The store took the place of a damaged one, and has had no whole ledger since.
};

// A bound pod that counted under a policy. See storage/format_1.h.
struct Format1Member {
  std::string policy;
  std::string pod_uid;
  std::string pod;
  std::string group;
  std::string unit;
  Resources requests;
};

std::string encode_record(const LedgerHeader& header);
std::string encode_record(const Grant& grant);
std::string encode_record(const BoundPod& bound_pod);

// kDataLoss for bytes that are no such record.
absl::StatusOr<LedgerHeader> decode_header(std::string_view bytes);
absl::StatusOr<Grant> decode_grant(std::string_view bytes);
absl::StatusOr<BoundPod> decode_bound_pod(std::string_view bytes);
absl::StatusOr<Format1Member> decode_member(std::string_view bytes);

}  // namespace berth
