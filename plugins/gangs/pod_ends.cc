#include "plugins/gangs/pod_ends.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <chrono>

#include "framework/json/field.h"
#include "plugins/gangs/pod_group.h"

namespace berth::gangs {
namespace {

constexpr std::string_view kRestartPolicyField = "spec.restartPolicy";
constexpr std::string_view kDeadlineField = "spec.activeDeadlineSeconds";
constexpr std::int64_t kMostSeconds = 1'000'000'000;

std::optional<Duration> limit_of(std::int64_t seconds) {
  if (seconds <= 0 || seconds > kMostSeconds) return std::nullopt;
  return std::chrono::seconds(seconds);
}

std::optional<Duration> own_limit(const Pod& pod) {
  const std::string* json = pod.shape->fields.find(kDeadlineField);
  std::int64_t seconds = 0;
  return json != nullptr && absl::SimpleAtoi(*json, &seconds) ? limit_of(seconds) : std::nullopt;
}

Time end_of(Time started, std::optional<Duration> limit, Time now) {
  return limit ? std::min(started, now) + *limit : kNever;
}

}  // namespace

bool will_end(const Pod& pod) {
  const std::string* policy = pod.shape->fields.find(kRestartPolicyField);
  return !belongs_to_its_node(pod) &&
         (pod.terminating || (policy != nullptr && *policy != R"("Always")") || own_limit(pod));
}

Time deadline_of(const Cluster& cluster, const Pod& pod, Time now) {
  const Time own = end_of(pod.started, own_limit(pod), now);
  const ControllerRef& owner = pod.shape->controller;
  const auto job = owner.kind == "Job" ? cluster.get<JobDeadline>(pod.ns(), owner.name) : nullptr;
  return job && job->uid == owner.uid ? std::min(own, end_of(job->started, job->limit, now)) : own;
}

void add_pod_end_fields(Registry& registry) {
  for (const std::string_view path : {kRestartPolicyField, kDeadlineField})
    registry.read_pod_field(kPluginName, std::string(path));
  KindSpec kind{"batch/v1", "Job", "jobs"};
  kind.namespaced = kind.may_be_forbidden = true;
  kind.events = 0;
  registry.add_kind<JobDeadline>(
      {kPluginName}, kind,
      [](const Field& object, JobDeadline& job) {
        job.limit = limit_of(object["spec"]["activeDeadlineSeconds"].int64());
        if (job.limit) job.started = object["status"]["startTime"].time(kNever);
      },
      [](const JobDeadline& before, const JobDeadline& after) {
        return before.uid == after.uid && before.limit == after.limit && before.started == after.started;
      });
}

}  // namespace berth::gangs
