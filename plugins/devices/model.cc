#include "plugins/devices/model.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <span>
#include <tuple>

namespace berth::devices {

DeviceId device_id(std::string_view driver, std::string_view pool, std::string_view device) {
  DeviceId id(driver.size() + pool.size() + device.size() + 2, '/');
  driver.copy(id.data(), driver.size());
  pool.copy(id.data() + driver.size() + 1, pool.size());
  device.copy(id.data() + id.size() - device.size(), device.size());
  return id;
}

std::size_t hash_of_name(std::string_view name) { return std::hash<std::string_view>()(name) | 1U; }

bool Reach::includes(const Node& node) const {
  return all_nodes || (selector ? selector->matches(node.name, node.labels) : node_name == node.name);
}

std::string_view describe(LeftOut cause) {
  constexpr std::array<std::string_view, 3> kCauses = {"can be allocated", "have a field that Berth does not know",
                                                       "are in a ResourceSlice that Berth cannot read"};
  return kCauses.at(static_cast<std::size_t>(cause));
}

bool Constraint::covers(const Request& request, const Option& option) const {
  return requests.empty() || std::ranges::any_of(requests, [&](const std::string& name) {
           return name == request.name || name == option.name;
         });
}

bool AllocatedDevice::operator==(const AllocatedDevice& other) const {
  return std::tie(request, driver, pool, device, admin_access, share) ==
         std::tie(other.request, other.driver, other.pool, other.device, other.admin_access, other.share);
}

Uses Allocation::uses() const {
  Uses all;
  all.reserve(devices.size());
  for (const AllocatedDevice& each : devices) {
    if (!each.admin_access) all.push_back({each.id(), each.share});
  }
  return all;
}

bool Allocation::meets(std::string_view request) const {
  return std::ranges::count(devices, request, &AllocatedDevice::request) != 0;
}

std::string Use::text() const {
  if (!share) return device;
  std::string text = device + ',' + share->id;
  for (const auto& [name, amount] : share->consumed) text += ',' + name + '=' + amount.text();
  return text;
}

Use Use::parse(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, ',');
  Use use{parts.front()};
  if (parts.size() > 1) use.share = Share{parts[1]};
  for (std::size_t i = 2; i < parts.size(); ++i) {
    const std::pair<std::string, std::string> entry = absl::StrSplit(parts[i], '=');
    const std::optional<Amount> amount = Amount::parse(entry.second);
    if (!amount || amount->nanos < 0) return {use.device};
    use.share->consumed.push_back({entry.first, *amount});
  }
  return use;
}

std::string Intent::text() const {
  std::string text = scheduler_name;
  for (const Use& use : uses) text += ' ' + use.text();
  return text;
}

Intent Intent::parse(const std::string& text) {
  const std::vector<std::string> words = absl::StrSplit(text, absl::MaxSplits(' ', kMaxDevicesPerClaim));
  Intent intent{words.front()};
  for (const std::string& word : std::span(words).subspan(1)) intent.uses.push_back(Use::parse(word));
  return intent;
}

bool ResourceClaim::has_finalizer() const { return std::ranges::count(finalizers, kFinalizer) != 0; }

bool ResourceClaim::is_reserved_for(std::string_view pod_uid) const {
  return std::ranges::count(reserved_for, pod_uid, &Consumer::uid) != 0;
}

Uses ResourceClaim::uses() const { return allocation ? allocation->uses() : intent ? intent->uses : Uses(); }

bool ResourceClaim::has_failed_to_bind(Time now, Duration timeout) const {
  return readiness == Readiness::kFailed ||
         (readiness == Readiness::kPending && allocated_at != kNever && now - timeout > allocated_at);
}

Ptr<DeviceTaintRule> as_taint_rule(const Object* object) {
  if (const auto* rule = find_ptr<DeviceTaintRule>(object)) return *rule;
  if (const auto* rule = find_ptr<BetaTaintRule>(object)) return *rule;
  if (const auto* rule = find_ptr<AlphaTaintRule>(object)) return *rule;
  return nullptr;
}

}  // namespace berth::devices
