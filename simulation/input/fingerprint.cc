#include "simulation/input/fingerprint.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "simulation/input/redaction.h"

namespace berth::simulation {
namespace {

// Values that the API server fills in. An empty one stands for any value.
constexpr std::array<std::pair<std::string_view, std::string_view>, 21> kServerDefaults = {{
    {"$patch", ""},
    {"apiVersion", "v1"},
    {"creationTimestamp", ""},
    {"defaultMode", "420"},
    {"dnsPolicy", "ClusterFirst"},
    {"expirationSeconds", "3600"},
    {"failureThreshold", "3"},
    {"imagePullPolicy", ""},
    {"path", "/"},
    {"periodSeconds", "10"},
    {"pod-template-hash", ""},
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

// Zero for what equals an absent member.
std::uint64_t hash_scalar(const Field& value, std::string_view parent, std::string_view key) {
  std::string text = value.raw().is_string() ? value.text() : simdjson::minify(value.raw());
  if (parent == "requests" || parent == "limits" || parent == "overhead" || key == "sizeLimit") {
    if (const std::optional<Millis> amount = parse_quantity(text)) text = fmt::format("{}m", *amount);
  }
  const bool is_empty =
      value.raw().is_string() ? text.empty() : text == "false" || (text == "0" && key != "tolerationSeconds");
  if (is_empty || is_server_default(parent, key, text) || (key == "divisor" && text == "0")) return 0;
  return std::hash<std::string>()(text);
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
    // An empty selector selects everything, and an absent one nothing.
    if (key == "labelSelector" || key == "namespaceSelector") sum = {1, 1};
    value.for_each_member([&](std::string_view name, const Field& member) {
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

Fingerprint Fingerprint::of(const Field& pod_template, const Field& metadata) {
  Fingerprint fingerprint = hash_value(pod_template, "", "");
  fingerprint.is_redacted = metadata["annotations"][kRedactedAnnotation].present();
  return fingerprint;
}

}  // namespace berth::simulation
