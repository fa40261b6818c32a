#include "cli/release.h"

#include <absl/strings/numbers.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <utility>

#include "framework/json/field.h"
#include "framework/support/input_error.h"
#include "kube/client/reader.h"

namespace berth {
namespace {

// The gates that the built-in plugins ask KubernetesRelease::has_feature about.
constexpr std::array<std::string_view, 5> kFollowedGates = {"DRAExtendedResource", "NodeDeclaredFeatures",
                                                            "NominatedNodeNameForExpectation", "StorageCapacityScoring",
                                                            "VolumeLimitScaling"};

std::pair<std::string, bool> parse_gate(const std::string& text) {
  // kube-scheduler lets a gate name its component.
  const std::size_t start = text.starts_with("kube:") ? 5 : 0;
  const std::size_t equals = text.find('=');
  bool on = false;
  if (equals == std::string::npos || !absl::SimpleAtob(text.substr(equals + 1), &on))
    throw InputError(fmt::format("--feature-gates: \"{}\" must be NAME=true or NAME=false", text));
  return {text.substr(start, equals - start), on};
}

KubernetesRelease release_from(const ReleaseFlags& flags, int minor) {
  KubernetesRelease release{minor};
  for (const std::string& text : flags.feature_gates) {
    if (text.empty()) continue;
    std::pair<std::string, bool> gate = parse_gate(text);
    if (std::ranges::count(kFollowedGates, gate.first) == 0)
      spdlog::warn("--feature-gates has no effect in Berth for {}", gate.first);
    std::erase_if(release.feature_gates, [&](const auto& earlier) { return earlier.first == gate.first; });
    release.feature_gates.push_back(std::move(gate));
  }
  if (minor > KubernetesRelease::kNewest) {
    spdlog::warn(
        "Kubernetes 1.{} is newer than this Berth knows. It decides as 1.{} does, and does not see fields that were "
        "added since",
        minor, KubernetesRelease::kNewest);
  } else if (minor < KubernetesRelease::kOldest) {
    spdlog::warn("Kubernetes 1.{} is older than 1.{}, the oldest that Berth is tested on", minor,
                 KubernetesRelease::kOldest);
  }
  return release;
}

std::optional<int> minor_in_version_reply(const std::string& body) try {
  simdjson::dom::parser parser;
  const Field version(parse_json(parser, body));
  // A server that emulates an older release has that release's defaults.
  const std::string emulated = version["emulationMinor"].text();
  return parse_minor_version(emulated.empty() ? version["gitVersion"].text() : "1." + emulated);
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

std::optional<int> parse_minor_version(std::string_view version) {
  if (version.starts_with("kube=")) version.remove_prefix(5);
  if (version.starts_with('v')) version.remove_prefix(1);
  if (!version.starts_with("1.")) return std::nullopt;
  int minor = -1;
  const char* last = version.data() + version.size();
  const char* end = std::from_chars(version.data() + 2, last, minor).ptr;
  if (minor < 0 || (end != last && *end != '.' && *end != '+' && *end != '-')) return std::nullopt;
  return minor;
}

KubernetesRelease release_for_files(const ReleaseFlags& flags) {
  if (flags.version.empty()) return release_from(flags, KubernetesRelease::kReference);
  const std::optional<int> minor = parse_minor_version(flags.version);
  if (!minor) throw InputError(fmt::format("\"{}\" is not a Kubernetes version such as 1.36", flags.version));
  return release_from(flags, *minor);
}

absl::StatusOr<KubernetesRelease> release_of_server(const ReleaseFlags& flags, const Connection& connection) {
  if (!flags.version.empty()) return release_for_files(flags);
  const ApiResponse response = ApiReader(connection).get("/version", std::chrono::seconds(10));
  if (!response.status.ok() && !absl::IsPermissionDenied(response.status)) return response.status;
  const std::optional<int> minor = response.status.ok() ? minor_in_version_reply(response.body) : std::nullopt;
  if (!minor) {
    spdlog::warn("the API server does not tell its version, so Berth decides as 1.{} does; see --kubernetes-version",
                 KubernetesRelease::kReference);
  }
  return release_from(flags, minor.value_or(KubernetesRelease::kReference));
}

void warn_of_newer_kubelets(const std::set<std::string>& kubelet_versions, const KubernetesRelease& release) {
  int newest = 0;
  for (const std::string& version : kubelet_versions)
    newest = std::max(newest, parse_minor_version(version).value_or(0));
  if (newest <= std::max(release.minor, KubernetesRelease::kReference)) return;
  spdlog::warn("some nodes run Kubernetes 1.{0}, but Berth decides as 1.{1} does; give --kubernetes-version 1.{0}",
               newest, release.minor);
}

}  // namespace berth
