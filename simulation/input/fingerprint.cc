#include "simulation/input/fingerprint.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "simulation/input/redaction.h"

namespace berth::simulation {
namespace {

// Values that the API server fills in. An empty one stands for any value.
constexpr std::array<std::pair<std::string_view, std::string_view>, 19> kServerDefaults = {{
    {"$patch", ""},
    {"apiVersion", "v1"},
    {"creationTimestamp", ""},
    {"defaultMode", "420"},
    {"dnsPolicy", "ClusterFirst"},
    {"expirationSeconds", "3600"},
    {"failureThreshold", "3"},
    {"path", "/"},
    {"periodSeconds", "10"},
    {"protocol", "TCP"},
    {"schedulerName", "default-scheduler"},
    {"scheme", "HTTP"},
    {"serviceAccount", ""},
    {"successThreshold", "1"},
    {"terminationGracePeriodSeconds", "30"},
    {"terminationMessagePath", "/dev/termination-log"},
    {"terminationMessagePolicy", "File"},
    {"timeoutSeconds", "1"},
    {"volumeMode", "Filesystem"},
}};

// The API server drops a false or a zero only from these members. The others are pointers, which keep it.
constexpr auto kPlainMembers = std::to_array<std::string_view>(
    {"chapAuthDiscovery", "chapAuthSession", "divisor", "failureThreshold", "hostIPC", "hostNetwork", "hostPID",
     "hostPort", "initialDelaySeconds", "lun", "partition", "periodSeconds", "readOnly", "sslEnabled", "stdin",
     "stdinOnce", "successThreshold", "timeoutSeconds", "tty"});
// With text and maps it is the reverse: only these differ from an absent member when they are empty.
constexpr auto kKeptWhenEmpty = std::to_array<std::string_view>(
    {"affinity", "capabilities", "dnsConfig", "labelSelector", "lifecycle", "namespaceSelector", "nodeAffinity",
     "podAffinity", "podAntiAffinity", "runtimeClassName", "seLinuxOptions", "selector", "storageClassName",
     "volumeAttributesClassName", "windowsOptions"});
// The keys of these maps are the user's own, so they have no defaults, and every value counts.
constexpr auto kUsersMaps = std::to_array<std::string_view>(
    {"annotations", "labels", "matchLabels", "nodeSelector", "options", "volumeAttributes"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::uint64_t mix_hashes(std::uint64_t a, std::uint64_t b) {
  std::uint64_t mixed = (a ^ (a >> 31U)) * 0x9e3779b97f4a7c15ULL + b;
  mixed = (mixed ^ (mixed >> 29U)) * 0xbf58476d1ce4e5b9ULL;
  return mixed ^ (mixed >> 32U);
}

bool is_server_default(std::string_view parent, std::string_view key, std::string_view text) {
  if (key == "restartPolicy") return parent == "spec" && text == "Always";
  const auto* found = std::ranges::find(kServerDefaults, key, &decltype(kServerDefaults)::value_type::first);
  return found != kServerDefaults.end() && (found->second.empty() || found->second == text);
}

// The default depends on the image, which `holder` names beside the policy.
bool is_default_pull_policy(const Field& holder, std::string_view key, const Field& policy) {
  if (key != "imagePullPolicy" && key != "pullPolicy") return false;
  const std::string_view image = holder[key == "pullPolicy" ? "reference" : "image"].view();
  const std::string_view name = image.substr(0, image.find('@'));
  const bool has_tag = name.find(':', name.rfind('/') + 1) != std::string_view::npos;
  const bool is_latest = has_tag ? name.ends_with(":latest") : !image.empty() && name == image;
  return policy.view() == (is_latest ? "Always" : "IfNotPresent");
}

bool equals_absent(const Field& value, std::string_view parent, std::string_view key, std::string_view text) {
  if (is_among(kUsersMaps, parent)) return key == "pod-template-hash" || key == "rollouts-pod-template-hash";
  if (text.empty()) return !is_among(kKeptWhenEmpty, key);
  const bool is_zero = text == "0" || (text == "false" && !value.raw().is_string());
  return (is_zero && parent != "csi" && is_among(kPlainMembers, key)) || is_server_default(parent, key, text);
}

// Zero for what equals an absent member.
std::uint64_t hash_scalar(const Field& value, std::string_view parent, std::string_view key) {
  std::string text = value.raw().is_string() ? value.text() : value.json();
  if (parent == "requests" || parent == "limits" || parent == "overhead" || key == "sizeLimit") {
    if (const std::optional<Millis> amount = parse_quantity(text)) text = fmt::format("{}m", *amount);
  }
  return equals_absent(value, parent, key, text) ? 0 : std::hash<std::string>()(text) | 1U;
}

Fingerprint hash_value(const Field& value, std::string_view parent, std::string_view key) {
  Fingerprint sum;
  if (!value.present()) return sum;
  if (value.raw().is_array()) {
    value.for_each([&](const Field& item) {
      const Fingerprint part = hash_value(item, parent, key);
      sum = {mix_hashes(sum.whole + 1, part.whole), mix_hashes(sum.without_secrets + 1, part.without_secrets)};
    });
  } else if (value.raw().is_object()) {
    // The API server gives every pod a security context, and no container.
    if (is_among(kKeptWhenEmpty, key) || (key == "securityContext" && parent != "spec")) sum = {1, 1};
    value.for_each_member([&](std::string_view name, const Field& member) {
      if (!is_among(kUsersMaps, key) && is_default_pull_policy(value, name, member)) return;
      const Fingerprint part = hash_value(member, key, name);
      const std::uint64_t named = std::hash<std::string_view>()(name);
      if (part.whole != 0) sum.whole += mix_hashes(named, part.whole);
      if (part.without_secrets != 0 && !may_hold_secret(key, name))
        sum.without_secrets += mix_hashes(named, part.without_secrets);
    });
  } else {
    sum.whole = sum.without_secrets = hash_scalar(value, parent, key);
  }
  return sum;
}

}  // namespace

Fingerprint Fingerprint::of(const Field& value) { return hash_value(value, "", ""); }

Fingerprint Fingerprint::of(const Field& pod_template, const Field& metadata) {
  Fingerprint fingerprint = of(pod_template);
  const std::string mark = metadata["annotations"][kRedactedAnnotation].text();
  fingerprint.is_redacted = !mark.empty();
  if (mark != "true") fingerprint.stored_digest = mark;
  return fingerprint;
}

std::string Fingerprint::digest() const {
  return is_redacted ? stored_digest : fmt::format("{:04x}", mix_hashes(whole, 0) >> 48U);
}

bool Fingerprint::matches(const Fingerprint& other) const {
  if (!is_redacted && !other.is_redacted) return whole == other.whole;
  return without_secrets == other.without_secrets &&
         (digest().empty() || other.digest().empty() || digest() == other.digest());
}

}  // namespace berth::simulation
