#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "plugins/builtin.h"
#include "tests/support/seeds.h"
#include "tests/unit/devices/builders.h"
#include "tests/unit/simulation/process.h"

namespace berth::devices {
namespace {

// Three replicas and five devices, with the API server's claims and the claim controller. Some claims are shared, and
// some pods ask for a node, so that allocations are also given up.
class DeviceFailoverRun {
 public:
  DeviceFailoverRun(std::uint64_t seed, Omission omission) : world_(seed) {
    options_ = {.omission = omission,
                .shards = seed % 2,
                .parallel = seed % 3 == 0,
                .find_leader = [this](const std::string& address) { return find(address); }};
    world_.policy = make_policy({make_unit("none", 1)});
    world_.apply_api_write = [this](const ApiWrite& write) { return patch(write); };
    world_.other_changes.push_back({make_class()});
    world_.other_changes.push_back(
        {make_slice("fabric", numbered_devices(1), {{"nodeName", nullptr}, {"allNodes", true}})});
    for (const char* name : {"a", "b"}) {
      world_.nodes[name] = make_node(name, 64'000, {{"name", name}});
      world_.other_changes.push_back({make_slice(name, numbered_devices(2))});
    }
  }

  // The first violation, which starts with "twice", "unallocated" or "leak". Empty if there is none.
  std::string run() {
    for (int step = 0; step < 200; ++step) {
      change_pods();
      if (world_.random.chance(8)) inject_fault();
      advance(std::chrono::milliseconds(250), 30);
    }
    world_.faults = false;
    while (!world_.pods.empty()) world_.store(world_.pods.begin()->second, true);
    for (int second = 0; second < 40; ++second) advance(std::chrono::seconds(1), 100);
    for (int i = 0; i < 5; ++i) add_pod(add_claim(), "");
    for (int second = 0; second < 20; ++second) advance(std::chrono::seconds(1), 100);
    for (const auto& [uid, pod] : world_.pods) {
      if (pod->node_name.empty()) fail("leak: with all other pods gone, pod " + uid + " gets no device");
    }
    return world_.violation;
  }

  [[nodiscard]] const std::map<std::string, std::size_t>& seen() const { return world_.seen; }

 private:
  struct Replica {
    Disk disk;
    std::shared_ptr<Process> process;
  };
  struct StoredClaim {  // NOLINT(bugprone-exception-escape): nlohmann::json allocates while it frees.
    json text;
    Ptr<ResourceClaim> object;
  };

  std::shared_ptr<Process> find(const std::string& address) {
    for (const Replica& each : replicas_) {
      if (each.process && each.process->identity() == address) return each.process;
    }
    return nullptr;
  }

  void fail(const std::string& violation) {
    if (world_.violation.empty()) world_.violation = violation;
  }

  void store(json text) {
    text["metadata"]["resourceVersion"] = std::to_string(++names_);
    const Ptr<ResourceClaim> object = decoded(text, decode_claim);
    claims_[object->name] = {std::move(text), object};
    world_.other_changes.push_back({object});
    check();
  }

  absl::Status patch(const ApiWrite& write) {
    const auto found = claims_.find(write.target.name);
    if (found == claims_.end()) return absl::NotFoundError("");
    const json body = json::parse(write.body);
    const bool is_allocation = body.contains("status") && body["status"].contains("allocation");
    if (write.resource_version != found->second.object->resource_version) {
      world_.seen["late allocations"] += is_allocation ? 1 : 0;
      return absl::AbortedError("");
    }
    if (is_allocation) ++world_.seen[body["status"]["allocation"].is_null() ? "deallocations" : "allocations"];
    json next = found->second.text;
    next.merge_patch(body);
    if (next != found->second.text) store(std::move(next));
    return absl::OkStatus();
  }

  void check() {
    std::set<DeviceId> given;
    for (const auto& [name, claim] : claims_) {
      for (const Use& use : claim.object->allocation ? claim.object->uses() : Uses()) {
        if (!given.insert(use.device).second) fail("twice: " + use.device);
      }
    }
    for (const auto& [uid, pod] : world_.pods) {
      const ResourceClaim& claim = *claims_.at(claim_of_.at(uid)).object;
      const bool is_served = claim.allocation && claim.is_reserved_for(uid) && !pod->node_name.empty() &&
                             claim.allocation->is_available_on(*world_.nodes.at(pod->node_name));
      if (!pod->node_name.empty() && !is_served) fail("unallocated: pod " + uid + " is bound without its device");
    }
  }

  // Releases claims whose pods have gone, and deletes those that no pod names.
  void control_claims() {
    std::set<std::string> named;
    for (const auto& entry : world_.pods) named.insert(claim_of_.at(entry.first));
    for (const auto& [name, claim] : std::map(claims_)) {
      const auto is_gone = [&](const Consumer& each) { return !world_.pods.contains(each.uid); };
      json next = claim.text;
      if (const auto& users = claim.object->reserved_for; std::ranges::any_of(users, is_gone)) {
        next["status"]["reservedFor"].erase(std::ranges::find_if(users, is_gone) - users.begin());
        if (users.size() == 1) next.erase("status");
        store(next);
        if (users.size() == 1) next["metadata"].erase("finalizers"), store(next);
      } else if (!named.contains(name) && world_.random.chance(world_.faults ? 2 : 50)) {
        world_.other_changes.push_back({claim.object, true});
        claims_.erase(name);
      }
    }
  }

  std::string add_claim() {
    std::string name = "c" + std::to_string(++names_);
    store(claim_json(name, {ask_for("r", 1)}));
    return name;
  }

  void add_pod(const std::string& claim, const std::string& node) {
    PodShape shape = make_shape(100, "batch");
    if (!node.empty()) shape.node_selector = {{"name", node}};
    const PodPtr pod = pod_with_claims("p" + std::to_string(++names_), {claim}, std::move(shape));
    claim_of_[pod->uid] = claim;
    world_.store(pod);
  }

  void change_pods() {
    Generator& random = world_.random;
    if (world_.pods.size() < 8 && random.chance(60)) {
      const std::string claim =
          !claims_.empty() && random.chance(40) ? random.pick_value(claims_).object->name : add_claim();
      add_pod(claim, random.pick({"", "", "a", "b"}));
    }
    if (!world_.pods.empty() && random.chance(45))
      world_.store(PodPtr(random.pick_value(world_.pods)), random.chance(80));
  }

  void inject_fault() {
    auto* leader =
        std::ranges::find_if(replicas_, [](const Replica& each) { return each.process && each.process->grants(); });
    if (leader == replicas_.end()) return;
    const int kind = world_.random.below(5);
    if (kind < 2) leader->process->crash();
    if (kind == 0) leader->disk.ledger = {};
    if (kind == 2) leader->process->resign();
    if (kind == 3) leader->process->freeze(std::chrono::milliseconds(world_.random.below(15'000)));
    if (kind == 4) world_.lease.reset();
  }

  void advance(Duration duration, int restart_percent) {
    for (Replica& each : replicas_) {
      if ((each.process && each.process->is_alive()) || !world_.random.chance(restart_percent)) continue;
      each.process =
          std::make_shared<Process>(world_, registry_, "replica-" + std::to_string(++names_), each.disk, options_);
      each.process->start();
    }
    world_.run_for(duration);
    check();
    control_claims();
  }

  Registry registry_ = builtin_registry();
  World world_;
  Process::Options options_;
  std::array<Replica, 3> replicas_;
  std::map<std::string, StoredClaim> claims_;
  std::map<std::string, std::string> claim_of_;  // By the pod's UID.
  int names_ = 0;
};

TEST(DeviceFailover, NoDeviceIsGivenTwiceAndNoneLeaks) {
  std::map<std::string, std::size_t> seen;
  for (std::uint64_t seed = 0; seed < seeds_to_run(6); ++seed) {
    DeviceFailoverRun run(seed, Omission::kNone);
    EXPECT_EQ(run.run(), "") << "seed " << seed;
    for (const auto& [what, count] : run.seen()) seen[what] += count;
  }
  for (const char* what : {"allocations", "late allocations"}) EXPECT_GT(seen[what], 0U) << what;
}

}  // namespace
}  // namespace berth::devices
