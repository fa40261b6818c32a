#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "framework/plugin/schema.h"
#include "kube/client/connection.h"

namespace berth {

// Lists every kind that scheduling reads, once, with consistent reads. Finished pods are left out.
// Throws std::runtime_error if a list fails.
[[nodiscard]] std::vector<Object> read_snapshot(const Connection& connection, const Schema& schema);

// The UID of the kube-system namespace.
[[nodiscard]] absl::StatusOr<std::string> read_cluster_id(const Connection& connection);

}  // namespace berth
