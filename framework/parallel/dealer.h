#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "framework/scheduler/scheduler.h"

namespace berth {

// The nodes that a replica picks for the pods that it was last given. It also asks for more pods.
struct Picks {
  std::string replica;
  std::vector<std::pair<std::string, std::string>> node_by_pod;  // By UID; no node if it found none.
};

// The UIDs of the pods that a replica is to decide next.
struct Deal {
  std::vector<std::string> pods;
  std::vector<std::string> declined;  // Picks whose room the replica should free.
};

// The leader's side of --parallel. It divides pending pods among the replicas and itself, and has the scheduler check
// each node that a replica picks. The pods of a replica that goes silent return to the leader. For the scheduler's
// thread.
class Dealer final : public SchedulerObserver {
 public:
  using Reply = std::function<void(Deal)>;
  struct Figures {
    std::uint64_t accepted = 0;
    std::uint64_t conflicts = 0;
    std::uint64_t returned = 0;  // Without a node, or taken back from a silent replica.
  };

  // Joins the scheduler.
  explicit Dealer(Scheduler& scheduler);

  void receive(const Picks& picks, Reply reply);
  [[nodiscard]] const Figures& figures() const { return figures_; }
  void on_refused_by_node(const Pod& pod) override;
  void on_pause() override;

 private:
  // Another replica that decides pods.
  struct Worker {
    std::deque<std::string> queued;  // Pods that are meant for this replica, and have not been sent yet.
    std::set<std::string> out;       // Pods that it is deciding.
    std::vector<std::string> declined;
    Reply waiting;
    Time heard{};
  };

  [[nodiscard]] std::size_t partition_of(const Pod& pod);
  void drop_silent();
  void deal();

  Scheduler& scheduler_;
  Handle& handle_;
  std::map<std::string, Worker> workers_;
  std::map<std::string, std::string> adopted_;  // The replica of each pod whose node actor has yet to be asked.
  std::map<std::string, std::size_t> limit_numbers_;
  std::size_t dealt_ = 0;
  bool check_is_due_ = false;
  Figures figures_;
};

}  // namespace berth
