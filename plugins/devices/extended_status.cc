#include "plugins/devices/extended_status.h"

#include <chrono>
#include <set>

#include "framework/json/field.h"
#include "framework/support/input_error.h"
#include "plugins/devices/claim_writes.h"
#include "plugins/devices/pod_claims.h"

namespace berth::devices {
namespace {

constexpr Duration kLongestStatusWait = std::chrono::minutes(2);

bool shows_claim(const Pod& pod, const std::string& claim_name, const std::vector<ClaimSpec::Mapping>& mappings) try {
  const std::string* text = pod.fields.find(kExtendedStatusField);
  if (text == nullptr) return false;
  simdjson::dom::parser parser;
  const Field status(parse_json(parser, *text));
  std::set<std::string_view> shown;
  std::set<std::string_view> wanted;
  status["requestMappings"].for_each([&](const Field& each) { shown.insert(each["requestName"].view()); });
  for (const ClaimSpec::Mapping& each : mappings) wanted.insert(each.request);
  return status["resourceClaimName"].view() == claim_name && shown == wanted;
} catch (const InputError&) {
  return false;
}

}  // namespace

void ExtendedStatusWriter::write(Handle& handle, const std::string& pod_uid, std::string claim_name,
                                 std::vector<ClaimSpec::Mapping> mappings, Done done) {
  waits_[pod_uid] = {++serials_, std::move(claim_name), std::move(mappings), std::move(done)};
  handle.at(handle.now() + kLongestStatusWait, [this, pod_uid, serial = serials_] {
    finish(pod_uid, serial, Status::error("timed out writing the pod's extendedResourceClaimStatus"));
  });
  pod_changed(handle, pod_uid);
}

void ExtendedStatusWriter::pod_changed(Handle& handle, const std::string& pod_uid) {
  const auto found = waits_.empty() ? waits_.end() : waits_.find(pod_uid);
  const PodPtr pod = found != waits_.end() ? handle.find_pending(pod_uid) : nullptr;
  if (!pod) return;
  Wait& wait = found->second;
  if (shows_claim(*pod, wait.claim_name, wait.mappings)) return finish(pod_uid, wait.serial, Status::success());
  if (std::exchange(wait.written_version, pod->resource_version) == pod->resource_version) return;
  // After a conflict, the pod's next version is on its way.
  handle.write(set_extended_status(*pod, wait.claim_name, wait.mappings),
               [this, pod_uid, serial = wait.serial](const absl::Status& outcome) {
                 if (outcome.ok() || absl::IsAborted(outcome)) return;
                 finish(pod_uid, serial, Status::error("writing the pod's status: " + std::string(outcome.message())));
               });
}

void ExtendedStatusWriter::finish(const std::string& pod_uid, std::uint64_t serial, Status status) {
  const auto found = waits_.find(pod_uid);
  if (found != waits_.end() && found->second.serial == serial) waits_.extract(found).mapped().done(std::move(status));
}

}  // namespace berth::devices
