#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "framework/config/release.h"

namespace berth {

struct Connection;

struct ReleaseFlags {
  std::string version;                     // Empty: the server's or, for files, the reference.
  std::vector<std::string> feature_gates;  // Each NAME=true or NAME=false.
};

// The 35 of "1.35", "v1.35.2-eks-1" or "kube=1.35".
std::optional<int> parse_minor_version(std::string_view version);

// Each logs what Berth cannot follow, and throws InputError for a flag that is malformed.
KubernetesRelease release_for_files(const ReleaseFlags& flags);
// Asks the server for its version, unless the flags give one. Blocks for up to ten seconds.
absl::StatusOr<KubernetesRelease> release_of_server(const ReleaseFlags& flags, const Connection& connection);

// A dump does not say which release its API server had, but no kubelet is newer than that.
void warn_of_newer_kubelets(const std::set<std::string>& kubelet_versions, const KubernetesRelease& release);

}  // namespace berth
