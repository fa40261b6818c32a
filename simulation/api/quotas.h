#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "simulation/input/rules.h"

namespace berth::simulation {

// Counts what pods and claims use of each ResourceQuota. The status that a quota came with is not read.
class Quotas final : public StoreListener {
 public:
  explicit Quotas(const Store& store) : store_(store) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  // Why a new pod or claim would be refused, or nothing.
  [[nodiscard]] std::string refusal_of(const Record& created);

 private:
  struct Usage {
    Ptr<ResourceQuota> quota;
    std::vector<std::int64_t> used;  // For each limit.
  };
  using Namespace = std::map<std::string, Usage>;  // By the quota's name.

  Namespace* quotas_over(const Record& record);
  void count(const Record& record, std::int64_t sign);
  void recount();

  const Store& store_;
  std::map<std::string, Namespace> by_namespace_;
  bool is_stale_ = false;  // A quota has changed, and the next question recounts them all.
};

}  // namespace berth::simulation
