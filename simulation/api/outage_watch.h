#pragma once

#include "simulation/api/history.h"
#include "simulation/api/store_index.h"

namespace berth::simulation {

// Notes each moment at which a workload that should serve has no ready pod left. It must hear of a change after the
// index has.
class OutageWatch final : public StoreListener {
 public:
  // The arguments must outlive it.
  OutageWatch(const Store& store, const StoreIndex& index, History& history)
      : store_(store), index_(index), history_(history) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

 private:
  const Store& store_;
  const StoreIndex& index_;
  History& history_;
};

}  // namespace berth::simulation
