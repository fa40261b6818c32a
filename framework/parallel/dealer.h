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

// A replica's answers to its last deal, and its request for the next.
struct Proposals {
  std::string replica;
  std::vector<std::pair<std::string, std::string>> node_by_pod;  // By UID; no node if it found none.
};

struct Deal {
  std::vector<std::string> pods;
  std::vector<std::string> declined;  // Proposals whose room the replica should free.
};

// The leader's side of --parallel: deals pending pods out, rechecks what comes back, and keeps a share for itself.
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

  void receive(const Proposals& proposals, Reply reply);
  [[nodiscard]] const Figures& figures() const { return figures_; }
  void on_refused_by_node(const Pod& pod) override;
  void on_pause() override;

 private:
  struct Hand {
    std::deque<std::string> queued;
    std::set<std::string> out;
    std::vector<std::string> declined;
    Reply waiting;
    Time heard{};
  };

  [[nodiscard]] std::size_t seat_of(const Pod& pod);
  void drop_silent();
  void deal();

  Scheduler& scheduler_;
  Handle& handle_;
  std::map<std::string, Hand> hands_;
  std::map<std::string, std::string> adopted_;  // The replica of each pod whose node actor has yet to be asked.
  std::size_t dealt_ = 0;
  bool check_is_due_ = false;
  Figures figures_;
};

}  // namespace berth
