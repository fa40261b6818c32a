#pragma once

#include <map>
#include <string>

#include "framework/cluster/cluster.h"
#include "framework/policy/policy_book.h"

namespace berth {

// Where one waiting pod stands with its policy's units.
class UnitStanding {
 public:
  // `book` must outlive this.
  UnitStanding(const Cluster& cluster, const PolicyBook& book, const Pod& pod, Time now);

  [[nodiscard]] const PolicyBook& book() const { return *book_; }
  // Without the pod itself.
  [[nodiscard]] UnitUse use_of(UnitId unit) const;
  [[nodiscard]] bool has_room(UnitId unit) const;
  // The unit of highest priority that the pod is waiting for, or outside().
  [[nodiscard]] UnitId awaited() const { return awaited_; }
  [[nodiscard]] Time waits_until() const { return waits_until_; }
  [[nodiscard]] bool allows(UnitId unit) const;
  // Why a unit's nodes are not allowed, to follow "node(s) ".
  [[nodiscard]] std::string objection_to(UnitId unit) const;
  // "3 of 3 pods, cpu 1500m of 2000m"
  [[nodiscard]] std::string describe_use(UnitId unit) const;

  // For what-ifs.
  void adjust(const Pod& other, NodeId node, int sign);

 private:
  void find_awaited();

  const PolicyBook* book_;
  const Pod* pod_;
  Time now_;
  const PolicyBook::Group* group_ = nullptr;
  std::map<UnitId, UnitUse> deltas_;
  UnitId awaited_ = 0;
  Time waits_until_ = kNever;
};

}  // namespace berth
