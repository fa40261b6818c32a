#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "framework/model/objects.h"
#include "kube/client/connection.h"

namespace berth {

// Lists every kind that scheduling reads, once, with consistent reads. Finished pods are left out. `keep_json` fills
// Pod::json and Node::json, for extenders. Throws std::runtime_error if a list fails.
[[nodiscard]] std::vector<Object> read_snapshot(const Connection& connection, bool keep_json = false);

// The UID of the kube-system namespace.
[[nodiscard]] absl::StatusOr<std::string> read_cluster_id(const Connection& connection);

}  // namespace berth
