#include "tests/unit/simulation/replicas.h"

#include <algorithm>
#include <chrono>

#include "plugins/builtin.h"

namespace berth {

Replicas::Replicas(World& world, Omission omission)
    : profiles_differ(world.random.chance(25)),
      restores_etcd(world.random.chance(20)),
      world_(world),
      options_{omission,
               world.random.pick<std::size_t>({0, 0, 1, 2}),
               world.random.chance(30),
               false,
               world.random.chance(50),
               [this](const std::string& address) { return find(address); }},
      poisons_pods_(world.random.chance(50)),
      loses_ledgers_(world.random.chance(60)) {
  // The worst time for a leader to die is halfway through a gang's Bindings, a set of evictions or a move.
  world.on_eviction.emplace_back([this](const Pod& /*victim*/, const Pod* /*preemptor*/) {
    if (world_.fault(15)) strike_leader_soon();
  });
  world.on_binding.emplace_back([this](const Pod& pod) {
    if (!pod.name.starts_with("lone-") && world_.fault(5)) strike_leader_soon();
  });
}

std::shared_ptr<Process> Replicas::find(const std::string& address) const {
  const auto* found = std::ranges::find_if(
      slots_, [&](const Slot& each) { return each.process && each.process->identity() == address; });
  return found != slots_.end() ? found->process : nullptr;
}

Replicas::Slot* Replicas::leader() {
  auto* found = std::ranges::find_if(slots_, [](const Slot& each) { return each.process && each.process->grants(); });
  return found != slots_.end() ? found : nullptr;
}

void Replicas::restart(int percent) {
  static const Registry registry = builtin_registry();
  for (Slot& slot : slots_) {
    if ((slot.process && slot.process->is_alive()) || !world_.random.chance(percent)) continue;
    options_.has_second_profile = profiles_differ && world_.random.chance(50);
    slot.process = std::make_shared<Process>(world_, registry, world_.new_name("replica-"), slot.disk, options_);
    slot.process->start();
  }
}

void Replicas::strike_leader_soon() {
  world_.after(std::chrono::milliseconds(world_.random.below(20)), [this] {
    if (leader() != nullptr) leader()->process->crash();
  });
}

void Replicas::inject_passing_fault() {
  Generator& random = world_.random;
  Slot& slot = leader() != nullptr && random.chance(70) ? *leader() : slots_[random.below(slots_.size())];
  if (!slot.process) return;
  // A process that sleeps through a restore of etcd cannot know of it, so the manual has Berth stopped for one.
  const bool may_pause = world_.now > world_.down_until + std::chrono::seconds(25);
  const Duration pause = std::chrono::milliseconds(random.below(15'000));
  const int kind = random.below(20);
  if (kind < 4) slot.process->crash();
  if (kind == 0 && loses_ledgers_) slot.disk.ledger = {};
  if (kind == 1 && loses_ledgers_) slot.disk.ledger = slot.backup;
  if (kind == 4 || kind == 5) slot.backup = slot.disk.ledger;
  if (kind >= 6 && kind < 10 && may_pause) slot.process->freeze(pause);
  // Only the Lease tells a new process the names of its predecessor's profiles.
  if (kind == 10 && loses_ledgers_ && !profiles_differ) world_.lease.reset();
  if (kind == 11 && world_.lease) lend_lease_to_kube_scheduler();
  if (kind == 12 || kind == 13) slot.process->resign();
  if (kind == 14 && may_pause) slot.process->stall(pause);
  if (kind == 15 && options_.shards != 0) slot.process->lose_shard();
  if (kind >= 16) world_.compact();
  if (kind >= 17 && restores_etcd) back_up_or_restore_etcd();
}

// It keeps the annotations, and lets the Lease lapse.
void Replicas::lend_lease_to_kube_scheduler() {
  Lease taken = *world_.lease;
  taken.holder = "kube-scheduler";
  taken.peer_address.clear();
  BERTH_CHECK(world_.put_lease(taken).ok());
}

void Replicas::back_up_or_restore_etcd() {
  if (!etcd_backup_) return void(etcd_backup_ = world_.back_up());
  if (std::ranges::any_of(slots_, [](const Slot& each) { return each.process && each.process->is_paused(); })) return;
  world_.restore(*std::exchange(etcd_backup_, std::nullopt));
}

void Replicas::inject_lasting_fault() {
  Generator& random = world_.random;
  const int kind = random.below(12);
  if (kind == 0) (leader() != nullptr ? *leader() : slots_[0]).disk.hangs = true;
  if (kind == 1) world_.extender_hangs = true;
  if (kind < 2 || !poisons_pods_ || world_.pods.empty()) return;
  // Lifting the poison lets through a Binding that is still on its way.
  if (world_.poisoned.size() >= 3) return void(world_.poisoned.erase(world_.poisoned.begin()));
  // A pending pod cannot be bound or fenced then, and a running one cannot be evicted.
  const bool is_pending = random.chance(70);
  std::vector<PodPtr> pods = world_.pods_named("");
  std::erase_if(pods, [&](const PodPtr& pod) { return pod->node_name.empty() != is_pending; });
  if (pods.empty()) return;
  const Poison poison = random.pick({Poison::kFullAnnotations, Poison::kRefusedWrites, Poison::kFailingWrites});
  const std::string& uid = pods[random.below(pods.size())]->uid;
  world_.poisoned.emplace(uid, poison);
  world_.ever_poisoned.insert(uid);
}

void Replicas::end_lasting_faults() {
  world_.poisoned.clear();
  world_.extender_hangs = false;
  for (Slot& slot : slots_) slot.disk.hangs = false;
}

}  // namespace berth
