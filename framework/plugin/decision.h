#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/model/pod.h"

// From the smallest to the largest, the results of judging a pod are:
//
//   Status       one plugin's answer
//   Verdict      a Status with the plugins that gave it
//   Diagnosis    a Verdict for each node, when none fits; PostFilter reads it
//   Decision     what the scheduler did with the pod; observers get it
//   Explanation  a Decision with every node's scores or refusal, for people
namespace berth {

// The outcome of one scheduling cycle, or of a binding cycle that failed.
struct Decision {
  enum class Result : std::uint8_t { kScheduled, kUnschedulable, kError };

  PodPtr pod;
  Result result = Result::kScheduled;
  std::string node;     // Chosen or, with victims, nominated.
  std::string message;  // As in the PodScheduled condition.
  bool tried_preemption = false;
  std::vector<PodPtr> victims;
  // The next two are filled only with SchedulerOptions::describe_choices.
  Labels facts;                                               // See ExplainPlugin::describe_choice.
  std::vector<std::pair<std::string, std::int64_t>> ranking;  // The chosen node and the runners-up, with their totals.
  const char* reason = "Unschedulable";                       // See CycleState::pending_reason.
};

// A pod judged against every node, with nothing changed.
struct Explanation {
  struct Feasible {
    std::string node;
    std::int64_t total = 0;
    std::vector<std::pair<std::string, std::int64_t>> scores;  // By plugin; normalised and weighted.
  };
  struct Rejected {
    std::string node;
    std::string plugin;
    std::vector<std::string> reasons;
  };

  Decision decision;
  std::vector<Feasible> feasible;      // Best first.
  std::vector<std::string> outranked;  // Nodes that pass every filter, but in a lower tier.
  std::vector<Rejected> rejected;
};

}  // namespace berth
