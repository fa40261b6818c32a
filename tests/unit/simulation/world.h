#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/io/writes.h"
#include "framework/ledger/lease.h"
#include "tests/support/generator.h"

namespace berth {

// The simulated clock, network and API server.
class World {
 public:
  explicit World(std::uint64_t seed) : random(seed) {}

  void after(Duration delay, std::function<void()> event) { events_.emplace(now + delay, std::move(event)); }
  // Stops early at a violation.
  void run_for(Duration duration);
  // Usually milliseconds; while faults are on, sometimes longer than a Lease lasts.
  Duration latency();

  // A request that may be late, lost or repeated, and whose answer may be lost. `reply` runs exactly once.
  template <class Result>
  void request(std::function<Result()> serve, std::function<void(Result)> reply) {
    const auto answer = [unanswered = std::make_shared<bool>(true), reply = std::move(reply)](const Result& result) {
      if (std::exchange(*unanswered, false)) reply(result);
    };
    after(std::chrono::seconds(2), [answer] { answer(absl::DeadlineExceededError("no answer")); });
    for (int copies = fault(3) ? 0 : fault(3) ? 2 : 1; copies > 0; --copies) {
      after(latency(), [this, serve, answer] {
        const Result result = serve();
        if (!fault(3)) after(latency(), [answer, result] { answer(result); });
      });
    }
  }
  bool fault(int percent) { return faults && random.chance(percent); }

  // The API server.
  void store(const PodPtr& pod, bool deleted = false);
  absl::Status apply(const Write& write);
  absl::StatusOr<Lease> put_lease(Lease next);

  // Whether the pod could go to the node without overfilling it or passing its unit's cap.
  [[nodiscard]] bool has_room(const Pod& pod, const Node& node) const;

  Generator random;
  Time now{std::chrono::hours(1)};
  bool faults = true;
  std::map<std::string, NodePtr> nodes;
  Ptr<ResourcePolicy> policy;
  std::map<std::string, PodPtr> pods;
  std::vector<Change> history;  // Of pods.
  std::optional<Lease> lease;
  std::string violation;
  std::size_t bindings = 0;
  std::size_t refused_bindings = 0;

 private:
  absl::Status change_pod(const Pod& seen, const std::function<void(Pod&)>& edit);

  std::multimap<Time, std::function<void()>> events_;
  std::uint64_t version_ = 0;
};

}  // namespace berth
