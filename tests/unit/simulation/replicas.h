#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "tests/unit/simulation/process.h"

namespace berth {

// Three replicas of the scheduler, and all that can go wrong with them and around them. The World's seed decides
// whether they use shards or --parallel, whether their profiles differ, and which kinds of fault there are.
class Replicas {
 public:
  struct Slot {
    Disk disk;
    LedgerState backup;
    std::shared_ptr<Process> process;
  };

  Replicas(World& world, Omission omission);

  // Each replica that has ended starts again with this chance.
  void restart(int percent);
  void inject_passing_fault();
  void inject_lasting_fault();
  void end_lasting_faults();
  // Null if none grants.
  [[nodiscard]] Slot* leader();
  [[nodiscard]] const std::array<Slot, 3>& slots() const { return slots_; }

  const bool profiles_differ;
  const bool restores_etcd;

 private:
  [[nodiscard]] std::shared_ptr<Process> find(const std::string& address) const;
  void strike_leader_soon();
  void lend_lease_to_kube_scheduler();
  void back_up_or_restore_etcd();

  World& world_;
  Process::Options options_;
  bool poisons_pods_;
  bool loses_ledgers_;
  std::optional<World::Backup> etcd_backup_;
  std::array<Slot, 3> slots_;
};

}  // namespace berth
