#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/node_info.h"

namespace berth {

inline constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

// An amount that a pod takes of something that is counted across nodes, such as one pod of a team's quota.
struct Hold {
  std::string key;  // Names what is counted. Each plugin has its own keys.
  std::int64_t amount = 0;
  std::int64_t limit = kNoLimit;  // For the sum under `key`, this pod included.
  bool operator==(const Hold&) const = default;
};

using Holds = std::vector<Hold>;
using PodsOnNodes = std::vector<std::pair<NodeId, const Pod*>>;

// Says which holds pods have. The scheduler sums them over bound pods and over Bindings that may still land, also a
// former leader's, and grants no Binding that would take a sum past its limit. A pod that is refused is rolled back and
// tried again later, so a plugin should also have a Filter that steers pods away from limits.
//
// All pods are counted, but limits apply only to those whose profile enables the plugin. Calls come on the scheduler's
// thread, after the indexes that the source asked for in its constructor have seen the change.
class HoldSource {
 public:
  virtual ~HoldSource() = default;

  // The holds of `pod` if it is on `node`, where it need not be. The result must stay valid until the next call.
  // It is asked again when the pod or the node's labels change. After any other change to the answers, call recount().
  virtual std::span<const Hold> holds_of(const Pod& pod, const NodeInfo& node) = 0;
  // True while no pod has a hold, which spares all calls. Call recount() when this changes.
  [[nodiscard]] virtual bool is_idle() const { return false; }
  // Optional: the pods on known nodes that may have a hold, perhaps with repeats. A recount then reads no others.
  [[nodiscard]] virtual std::optional<PodsOnNodes> possible_holders() const { return std::nullopt; }
  // With --parallel, pods for which this gives the same text are decided by one replica. Empty: any replica will do.
  [[nodiscard]] virtual std::string contends_for(const Pod& /*pod*/) const { return {}; }

  // Has every pod counted again before the next grant.
  void recount() { wants_recount_ = true; }
  // For the scheduler.
  [[nodiscard]] bool take_recount_request() { return std::exchange(wants_recount_, false); }

 private:
  bool wants_recount_ = false;
};

}  // namespace berth
