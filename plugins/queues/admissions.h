#pragma once

#include <map>
#include <set>
#include <string>

#include "plugins/gangs/gang_index.h"
#include "plugins/queues/queue_index.h"

namespace berth::queues {

// Says when one of Volcano's groups may leave the phase Pending, which some operators wait for before they make pods.
// Only a queue's state and its stated limits keep a group there, since autoscalers cannot see it.
class Admissions {
 public:
  Admissions(QueueIndex& index, gangs::GangIndex& gangs) : index_(index), gangs_(gangs) {}

  // Empty if the group is admitted, which it then stays.
  std::string objection_to(const gangs::Gang& gang);
  // Call this after the Gangs plugin has seen the change.
  void group_changed(const gangs::PodGroup& group, bool deleted);
  // Has the Gangs plugin write the phase of each group for which the answer has changed. The oldest go first.
  void review();

 private:
  struct Refusal {
    const gangs::Gang* gang = nullptr;
    std::string objection;
  };

  void admit(const gangs::Gang& gang);
  [[nodiscard]] Membership::Home home_of(const gangs::Gang& gang);
  [[nodiscard]] std::string judge(const gangs::Gang& gang, Usage& usage);
  // With what admitted groups have yet to place of their minResources.
  [[nodiscard]] Usage promised_usage();

  QueueIndex& index_;
  gangs::GangIndex& gangs_;
  // By the key of a group that exists, so the gangs do too.
  std::set<std::string> admitted_;
  std::map<std::string, const gangs::Gang*> promising_;  // Admitted, and may have some of their minResources to place.
  std::map<std::string, Refusal> refused_;
};

}  // namespace berth::queues
