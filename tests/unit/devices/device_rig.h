#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/rig.h"
#include "tests/unit/devices/builders.h"

namespace berth::devices {

// A scheduler, and the stored claims that its patches change.
class DeviceRig {
 public:
  explicit DeviceRig(const Rig::Options& options = {}) : rig(options) { rig.put(make_class()); }

  void add_node(const std::string& name, const json& list, const json& patch = json::object()) {
    rig.put(make_node(name, 64000, {{"name", name}}));
    rig.put(make_slice(name, list, patch));
  }
  void store(json claim) {
    claim["metadata"]["resourceVersion"] = std::to_string(++version_);
    rig.put(decoded(claim, decode_claim));
    const std::string name = claim["metadata"]["name"];
    claims[name] = std::move(claim);
  }
  // A pod and a claim of one name.
  void submit(const std::string& name, const std::vector<json>& requests, const std::vector<json>& constraints = {}) {
    store(claim_json(name, requests, constraints));
    rig.put(pod_with_claims(name, {name}));
  }
  void release(const std::string& name) {
    json claim = claims.at(name);
    claim.erase("status");
    claim["metadata"].erase("finalizers");
    store(std::move(claim));
  }
  // A bound pod with a claim of its name, as another scheduler would have left them.
  PodPtr run_pod(const std::string& name, const std::string& node, const std::string& device,
                 PodShape shape = make_shape()) {
    const auto pod = std::make_shared<Pod>(*pod_with_claims(name, {name}, std::move(shape)));
    pod->node_name = node;
    json claim = allocated_claim(name, node, device);
    claim["status"]["reservedFor"].push_back({{"resource", "pods"}, {"name", name}, {"uid", pod->uid}});
    store(std::move(claim));
    rig.put(PodPtr(pod));
    return pod;
  }
  // Lets time pass in steps, as periodic work needs.
  void wait(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      rig.pass(std::chrono::seconds(1));
      settle();
    }
  }
  [[nodiscard]] bool is_bound(const std::string& name) {
    const Cluster::Placement* placed = rig.cluster().find_placed(make_pod(name)->uid);
    return placed != nullptr && !placed->pod->node_name.empty();
  }
  absl::Status land(const ApiWrite& write) {
    json claim = claims.at(write.target.name);
    if (write.resource_version != claim["metadata"]["resourceVersion"].get<std::string>())
      return absl::AbortedError("conflict");
    claim.merge_patch(json::parse(write.body));
    store(std::move(claim));
    return absl::OkStatus();
  }
  // Answers writes until no more come. `answer` may stand in for the server.
  void settle(const std::function<std::optional<absl::Status>(const ApiWrite&)>& answer = nullptr) {
    for (int quiet_rounds = 0; quiet_rounds < 2; ++quiet_rounds) {
      rig.settle();
      for (const Rig::Sent& each : std::exchange(rig.sent, {})) {
        const auto* write = std::get_if<ApiWrite>(&each.write);
        if (const auto* event = std::get_if<RecordEvent>(&each.write)) event_reasons.push_back(event->reason);
        if (write == nullptr || write->target.resource != "resourceclaims") continue;
        const std::optional<absl::Status> given = answer ? answer(*write) : std::nullopt;
        each.done(given ? *given : land(*write));
        quiet_rounds = -1;
      }
    }
  }
  // As "pool/device pool/device".
  std::string devices_of(const std::string& name) {
    std::string text;
    const Ptr<Allocation> allocation = rig.cluster().get<ResourceClaim>("default", name)->allocation;
    for (const AllocatedDevice& each : allocation ? allocation->devices : std::vector<AllocatedDevice>())
      text += (text.empty() ? "" : " ") + each.pool + "/" + each.device;
    return text;
  }
  std::string message_of(const std::string& name) {
    const auto found = std::ranges::find(rig.decisions.rbegin(), rig.decisions.rend(), name,
                                         [](const Decision& each) { return each.pod->name; });
    return found != rig.decisions.rend() ? found->message : "never tried";
  }
  std::string node_of(const std::string& name) { return rig.node_of(make_pod(name)->uid); }

  Rig rig;
  std::map<std::string, json> claims;
  std::vector<std::string> event_reasons;

 private:
  int version_ = 0;
};

}  // namespace berth::devices
