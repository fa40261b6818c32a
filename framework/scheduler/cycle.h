#pragma once

#include <memory>
#include <optional>

#include "framework/plugin/extender_calls.h"
#include "framework/profile/diagnosis.h"
#include "framework/scan/scanner.h"
#include "framework/scheduler/observers.h"
#include "framework/scheduler/queue.h"
#include "framework/scheduler/single_verdicts.h"

namespace berth {

// What a scheduling cycle found: a node, or why there is none.
struct CycleResult {
  const NodeInfo* node = nullptr;
  bool failed = false;     // Something broke, as opposed to no node fitting.
  bool suspended = false;  // The cycle needs an answer that has not come yet, and must be run again when it has.
  std::string message;
  Queue::Rejection rejection;
  std::optional<PostFilterResult> post_filter;
};

// Runs the pod's PreFilter on `state`, and then its filters on this one node. No extender is asked.
Verdict judge_node(const Profile& profile, const Pod& pod, CycleState& state, const NodeInfo& node);

// The scheduling cycle up to the choice of a node: PreFilter to Score, or PostFilter. It changes nothing but caches.
class Cycle {
 public:
  // `scanner` may be null.
  Cycle(Handle& handle, const Queue& queue, Scanner* scanner, std::vector<Kernel> kernels, const Observers& observers);

  // Extenders are asked through the ExtenderCalls in `state`. Without one, the cycle waits for their answers.
  CycleResult judge(const Profile& profile, const PodPtr& pod, CycleState& state, bool with_post_filter);
  // The same, but every node is judged singly and no cache is used.
  CycleResult explain(const Profile& profile, const PodPtr& pod, Explanation& explanation);
  // Whether `node` passes the filters and is in the highest tier that has a feasible node. The filters that its node
  // actor checks again are left to the actor, so the pod must then be reserved with reservation_checks().
  bool allows(const Profile& profile, const PodPtr& pod, CycleState& state, const NodeInfo& node);
  ReservationChecks reservation_checks(const Profile& profile, const PodPtr& pod);

  // Has decision_for() give the plugins' facts and, for the pod that was judged last, the runners-up.
  void describe_choices();
  // Before the pod is placed on `node`.
  Decision decision_for(const Profile& profile, const PodPtr& pod, const CycleState& state, const NodeInfo& node);

 private:
  struct Attempt {
    const Profile& profile;
    const PodPtr& pod;
    CycleState& state;
    Explanation* explanation = nullptr;
    std::shared_ptr<Diagnosis> diagnosis;  // Set if no node is feasible.
    PluginMask scorers = kAllPlugins;      // Those whose scores are not in totals_ yet.
    Status error;
    bool asks_about_nomination = false;
    bool used_shards = false;  // The candidates are the best nodes of groups.
  };
  struct KeptDiagnosis {
    ShapePtr shape;
    std::shared_ptr<Diagnosis> diagnosis;
  };

  CycleResult conclude(Attempt& attempt, bool with_post_filter);
  void find_candidates(Attempt& attempt, const Profile::PreFiltered& prepared);
  bool try_nominated_node(Attempt& attempt, const Profile::PreFiltered& prepared);
  bool search_shards(Attempt& attempt);
  bool diagnose_by_class(Attempt& attempt, const Plan& plan, std::vector<Diagnosis::Entry> unscanned);
  std::shared_ptr<Diagnosis> kept_diagnosis(const Pod& pod);
  void judge_singly(Attempt& attempt, const Profile::PreFiltered& prepared);
  void ask_extenders(Attempt& attempt);
  void keep_highest_tier(Attempt& attempt);
  const NodeInfo* pick_best(Attempt& attempt);
  void rank_candidates(const Attempt& attempt, const NodeInfo& best);
  void add_extender_scores(const Attempt& attempt, const Profile::ScoreSink& sink);
  CycleResult refusal(Attempt& attempt, bool with_post_filter);
  [[nodiscard]] bool concerns_extenders(const Pod& pod) const;
  std::vector<SearchPtr> upcoming_searches();

  Handle& handle_;
  Cluster& cluster_;
  const Queue& queue_;
  Scanner* scanner_;
  const Observers& observers_;
  PlanCache plans_;
  SingleVerdicts single_verdicts_{cluster_};
  RecentCache<const PodShape*, KeptDiagnosis> diagnoses_{8};
  std::vector<Candidate> candidates_;
  std::vector<std::int64_t> totals_;  // One for each of candidates_.
  bool describes_choices_ = false;
  PodPtr ranked_pod_;
  std::vector<std::pair<std::string, std::int64_t>> ranking_;  // For `ranked_pod_`; see Decision::ranking.
};

}  // namespace berth
