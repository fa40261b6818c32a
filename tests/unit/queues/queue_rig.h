#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "plugins/queues/spec.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth::queues {

// In cores. Zero says nothing.
struct Terms {
  std::int64_t guaranteed = 0;
  std::int64_t limit = 0;
  std::int64_t never_lent = 0;
  std::string parent;
  std::int32_t weight = 1;
  std::int32_t priority = 0;
  Labels pool;
};

// It selects the namespace of its own name.
inline Ptr<BerthQueue> make_queue(const std::string& name, const Terms& terms) {
  const auto cores = [](std::int64_t count) { return count == 0 ? Amounts() : Amounts{{"cpu", count * 1000}}; };
  auto queue = std::make_shared<BerthQueue>();
  queue->name = queue->uid = name;
  queue->spec = {.parent = terms.parent,
                 .namespaces = {name},
                 .quotas = {{terms.pool, cores(terms.guaranteed), cores(terms.never_lent), cores(terms.limit)}},
                 .weight = terms.weight,
                 .priority = terms.priority};
  return queue;
}

inline PodShape team_shape(const std::string& team, std::int64_t cores, std::int32_t priority = 0) {
  PodShape shape = make_shape(cores * 1000, team, priority);
  shape.ns = team;
  return shape;
}

inline PodShape app_shape(const std::string& team, const std::string& app, std::int64_t cores,
                          std::int32_t priority = 0) {
  PodShape shape = team_shape(team, cores, priority);
  shape.labels.set("app", app);
  return shape;
}

using Counts = std::map<std::string, int>;

// A cluster whose controllers replace an evicted pod at once, well before it has gone.
class QueueRig {
 public:
  explicit QueueRig(const Rig::Options& options = {}) : rig(options) {}

  void add_node(const std::string& name, std::int64_t cores, Labels labels = {}) {
    rig.put(make_node(name, cores * 1000, std::move(labels)));
  }
  void add_queue(const std::string& name, const Terms& terms) { rig.put(make_queue(name, terms)); }
  // Returns the name of the last.
  std::string add_pods(const PodShape& shape, int count, const std::string& node = "") {
    std::string name;
    for (int i = 0; i < count; ++i) {
      name = *shape.labels.find("app") + '-' + std::to_string(++pods_made_);
      rig.put(edited(make_pod(name, shape, node), [&](Pod& pod) {
        pod.created = rig.now;
        if (!node.empty()) pod.started = rig.now;
      }));
    }
    return name;
  }
  void end_pod(const std::string& name) { rig.erase(PodPtr(rig.cluster().find_placed(name)->pod)); }

  // Lands Bindings and answers evictions, but leaves the victims terminating.
  void run() {
    for (bool has_evicted = true; std::exchange(has_evicted, false) && evicted.size() < kMostEvictions;) {
      rig.settle(false);
      for (Rig::Sent& each : std::exchange(rig.sent, {})) {
        const auto* request = std::get_if<RequestEviction>(&each.write);
        const auto* deletion = std::get_if<EvictPod>(&each.write);
        if (request == nullptr && deletion == nullptr) {
          rig.sent.push_back(std::move(each));
          continue;
        }
        has_evicted = true;
        each.done(evict(request != nullptr ? *request->pod : *deletion->victim, deletion != nullptr));
      }
    }
  }
  // Goes on until no pod has been evicted for some seconds.
  void settle() {
    for (int calm = 0; calm < 3 && evicted.size() < kMostEvictions; ++calm) {
      run();
      for (const std::string& uid : std::exchange(terminating_, {})) {
        end_pod(uid);
        run();
        calm = 0;
      }
      rig.now += std::chrono::seconds(2);
    }
  }

  // Of the pods that are on nodes and stay, by their label "app".
  [[nodiscard]] Counts running() {
    Counts counts;
    for (const auto& [uid, placed] : rig.cluster().placed()) {
      if (!placed.pod->terminating) ++counts[*placed.pod->labels().find("app")];
    }
    return counts;
  }
  [[nodiscard]] Counts evictions() const {
    Counts counts;
    for (const PodPtr& pod : evicted) ++counts[*pod->labels().find("app")];
    return counts;
  }
  [[nodiscard]] Decision last_decision(const std::string& pod) const {
    const auto last = std::find_if(rig.decisions.rbegin(), rig.decisions.rend(),
                                   [&](const Decision& each) { return each.pod->name == pod; });
    return last != rig.decisions.rend() ? *last : Decision{.message = "not tried"};
  }
  [[nodiscard]] std::string reason_of(const std::string& pod) const { return last_decision(pod).reason; }
  // The waiting pods that autoscalers see, by their label "app".
  [[nodiscard]] Counts shown() {
    Counts counts;
    for (const PodPtr& pod : rig.scheduler.handle().pending_pods()) {
      if (reason_of(pod->name) == "Unschedulable") ++counts[*pod->labels().find("app")];
    }
    return counts;
  }
  [[nodiscard]] std::string last_status(const std::string& name) const {
    std::string status;
    for (const ApiWrite& each : rig.writes<ApiWrite>()) status = each.target.name == name ? each.body : status;
    return status;
  }

  Rig rig;
  std::vector<PodPtr> evicted;
  std::function<absl::Status(const Pod&)> admit_eviction = [](const Pod& /*pod*/) { return absl::OkStatus(); };

 private:
  static constexpr std::size_t kMostEvictions = 150;  // Ends a loop.

  absl::Status evict(const Pod& victim, bool is_preempted) {
    const Cluster::Placement* placed = rig.cluster().find_placed(victim.uid);
    if (placed == nullptr) return absl::NotFoundError("");
    const PodPtr pod = placed->pod;
    if (pod->terminating) return absl::OkStatus();
    if (absl::Status refusal = admit_eviction(*pod); !refusal.ok()) return refusal;
    rig.put(edited(pod, [&](Pod& each) {
      each.terminating = true;
      each.preempted = is_preempted;
    }));
    evicted.push_back(pod);
    terminating_.push_back(pod->uid);
    add_pods(*pod->shape, 1);
    return absl::OkStatus();
  }

  int pods_made_ = 0;
  std::vector<std::string> terminating_;
};

}  // namespace berth::queues
