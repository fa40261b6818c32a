#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "plugins/gangs/kept_room.h"
#include "plugins/queues/membership.h"
#include "tests/unit/gangs/gang_rig.h"
#include "tests/unit/simulation/tenant.h"

namespace berth {
namespace {

// Jobs whose pods are gangs, and a controller that replaces the members which are evicted.
class Jobs final : public Tenant {
 public:
  Jobs(World& world, Claims* claims, bool declares_gangs)
      : world_(world), claims_(claims), declares_gangs_(declares_gangs) {}

  void change() override {
    Generator& random = world_.random;
    if (!jobs_.empty() && random.chance(2)) end(random.pick_value(jobs_).group->name);
    if (jobs_.size() == 3 || !random.chance(6)) return;
    const std::string name = world_.new_name("job-");
    Job& job = jobs_[name] = {.size = 2 + random.below(3), .ledger_losses = world_.ledger_losses};
    job.minimum = job.size - (job.size > 2 && random.chance(30) ? 1 : 0);
    job.group = gangs::make_group(name, declares_gangs_ ? job.minimum : 1,
                                  [](gangs::PodGroup::Spec& spec) { spec.timeout = std::chrono::seconds(20); });
    const std::int64_t cpu_millis = random.pick({500, 1000});
    job.shape = work_shape(cpu_millis, name, random.pick({0, 0, 5}));
    job.shape.labels.set("scheduling.x-k8s.io/pod-group", name);
    if (!world_.queues.empty()) job.shape.labels.set(queues::kQueueLabel, kQueueOfJobs);
    // Room is kept behind such pods, though here they end only with their job.
    if (random.chance(60)) job.shape = gangs::ending(job.shape);
    if (random.chance(30)) job.shape.labels.set(kGuardedLabel, "yes");
    job.has_claims = claims_ != nullptr && random.chance(40);
    world_.put(job.group);
  }

  void control() override {
    world_.seen["seconds with held room"] += holds_room() ? 1 : 0;
    for (const auto& [name, job] : jobs_) {
      const std::vector<PodPtr> members = members_of(name);
      for (auto count = std::ssize(members); count < job.size; ++count) {
        const std::string pod = world_.new_name(name + '-');
        world_.create(job.has_claims ? claims_->pod_with_claim(pod, job.shape, false) : make_pod(pod, job.shape));
      }
    }
    // A restore of etcd brings back pods of jobs that have ended.
    for (const PodPtr& pod : world_.pods_named("job-")) {
      if (!jobs_.contains(*pod->labels().find("app"))) world_.store(pod, true);
    }
  }

  [[nodiscard]] std::string unsettled() const override {
    for (const auto& [name, job] : jobs_) {
      const std::vector<PodPtr> members = members_of(name);
      if (is_partial(job, members)) return fmt::format("gang {} has {} of {} pods", name, bound(members), job.minimum);
      if (bound(members) == 0 && fits(job, members)) return fmt::format("gang {} fits and waits", name);
    }
    for (const PodPtr& pod : world_.pods_named("")) {
      const bool is_kept_out =
          pod->node_name.empty() && pod->pending && pod->pending->message.find("room held for") != std::string::npos;
      // A pod keeps its old message if later ones were refused, or if the leader lacks its profile.
      const bool may_be_old = world_.ever_poisoned.contains(pod->uid) || pod->shape->scheduler_name == kSecondProfile;
      const auto has_room = [&](const NodePtr& node) { return world_.free_cpu(*node) >= pod->requests().cpu_millis; };
      if (is_kept_out && !may_be_old && std::ranges::any_of(world_.work_nodes(), has_room) &&
          !pod->name.starts_with("job-"))
        return fmt::format("pod {} is kept out by held room", pod->name);
    }
    return holds_idle_room() ? "idle room is held behind pods that do not end" : "";
  }

  void leave() override {
    for (const auto& [name, job] : std::map(jobs_)) {
      if (job.ledger_losses != world_.ledger_losses) ++world_.seen["gangs that outlast a lost ledger"];
      end(name);
    }
  }

 private:
  struct Job {
    int size = 0;
    int minimum = 0;
    int ledger_losses = 0;  // The World's, when the job was made.
    Ptr<gangs::CoschedulingGroup> group;
    PodShape shape;
    bool has_claims = false;
  };

  [[nodiscard]] std::vector<PodPtr> members_of(const std::string& job) const {
    std::vector<PodPtr> members = world_.pods_named(job + '-');
    std::erase_if(members, [](const PodPtr& pod) { return pod->terminating; });
    return members;
  }
  [[nodiscard]] bool holds_room() const {
    return std::ranges::any_of(world_.pods_named("job-"), [](const PodPtr& pod) {
      return pod->node_name.empty() && pod->annotations.contains(gangs::kHeldRoomAnnotation);
    });
  }
  [[nodiscard]] bool holds_idle_room() const {
    return std::ranges::any_of(world_.pods_named("job-"), [&](const PodPtr& pod) {
      const std::string* record = pod->node_name.empty() ? pod->annotations.find(gangs::kHeldRoomAnnotation) : nullptr;
      const gangs::KeptRoom room =
          gangs::KeptRoom::decode(record != nullptr ? *record : "").value_or(gangs::KeptRoom());
      return std::ranges::any_of(room.by_node,
                                 [&](const auto& kept) { return world_.free_cpu(*world_.nodes.at(kept.first)) > 0; });
    });
  }
  static int bound(const std::vector<PodPtr>& members) {
    return static_cast<int>(std::ranges::count_if(members, [](const PodPtr& pod) { return is_staying(*pod); }));
  }
  static bool is_partial(const Job& job, const std::vector<PodPtr>& members) {
    return bound(members) != 0 && bound(members) < job.minimum;
  }

  // Whether free room would bring the gang to its minimum.
  [[nodiscard]] bool fits(const Job& job, std::vector<PodPtr> members) const {
    std::int64_t places = bound(members);
    std::erase_if(members, [](const PodPtr& pod) { return !pod->node_name.empty(); });
    for (const NodePtr& node : world_.work_nodes()) {
      places += std::min<std::int64_t>(world_.free_cpu(*node) / job.shape.demand.requests.cpu_millis,
                                       job.has_claims ? claims_->served_on(*node, members) : job.size);
    }
    return places >= job.minimum;
  }

  void end(const std::string& name) { world_.put(jobs_.extract(name).mapped().group, true); }

  World& world_;
  Claims* claims_;
  bool declares_gangs_;
  std::map<std::string, Job> jobs_;
};

}  // namespace

std::unique_ptr<Tenant> make_jobs(World& world, Claims* claims, bool declares_gangs) {
  return std::make_unique<Jobs>(world, claims, declares_gangs);
}

}  // namespace berth
