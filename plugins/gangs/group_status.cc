#include "plugins/gangs/group_status.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "framework/json/json_text.h"

namespace berth::gangs {
namespace {

std::string condition(const char* type, bool is_true, const char* reason, const std::string& message, Time now) {
  return fmt::format(
      R"("conditions":[{{"type":"{}","status":"{}","reason":"{}","message":{},"lastTransitionTime":"{}"}}])", type,
      is_true ? "True" : "False", reason, json_string(message), format_time(now));
}

const std::string& trouble_of(const Gang& gang) { return gang.problem.empty() ? gang.wait.message : gang.problem; }

std::string counts_of(const Gang& gang) {
  return fmt::format(R"("running":{},"succeeded":{},"failed":{})", gang.started, gang.ends.succeeded, gang.ends.failed);
}

std::string in_phase(const char* phase, const Gang& gang) {
  return fmt::format(R"("phase":"{}",{})", phase, counts_of(gang));
}

// For a gang that has run and has no pods left. If too few are known to have finished, the phase stays as it is.
std::optional<std::string> final_status(const Gang& gang) {
  if (!gang.bound.empty() || !gang.pending.empty() || gang.api == Api::kKubernetes) return std::nullopt;
  const std::size_t minimum = std::max<std::size_t>(gang.minimum(), 1);
  if (gang.ends.succeeded + gang.ends.failed < minimum)
    return gang.group->has_run ? std::optional(counts_of(gang)) : std::nullopt;
  return in_phase(gang.api == Api::kVolcano        ? "Completed"
                  : gang.ends.succeeded >= minimum ? "Finished"
                                                   : "Failed",
                  gang);
}

std::string coscheduling_status(const Gang& gang, Time now) {
  const std::size_t have_run = gang.started + gang.ends.total();
  if (gang.has_been_whole() && (gang.group->has_run || have_run >= std::max<std::size_t>(gang.minimum(), 1)))
    return in_phase("Running", gang);
  if (!gang.problem.empty()) return in_phase("Unknown", gang);
  if (gang.bound.empty() && !gang.is_recorded) {
    // A gang that has not been tried yet may be placed in a moment, which saves this write.
    return gang.wait.message.empty() && gang.minimum() > 1 && !gang.group->has_run ? "" : in_phase("Pending", gang);
  }
  return in_phase("Scheduling", gang) +
         (have_run == 0 ? fmt::format(R"(,"scheduleStartTime":"{}")", format_time(now)) : "");
}

// Operators create no pods until the phase has left Pending. A group is admitted as soon as its queue allows, since
// only pods that exist can make an autoscaler add nodes.
std::string volcano_status(const Gang& gang, Time now) {
  if (gang.has_been_whole())
    return in_phase("Running", gang) + ',' + condition("Scheduled", true, "Scheduled", "The gang has been bound.", now);
  if (!gang.objection_of_queue.empty())
    return R"("phase":"Pending",)" + condition("Unschedulable", true, "WaitingForQuota", gang.objection_of_queue, now);
  std::string phase = gang.problem.empty() ? R"("phase":"Inqueue")" : R"("phase":"Unknown")";
  if (trouble_of(gang).empty()) return phase;
  return phase + ',' +
         condition("Unschedulable", true, gang.problem.empty() ? "NotEnoughResources" : "BindingFailed",
                   trouble_of(gang), now);
}

// The condition never goes back to False.
std::string kubernetes_status(const Gang& gang, Time now) {
  constexpr const char* kType = "PodGroupInitiallyScheduled";
  if (gang.group->has_run || gang.written_status.find(R"("status":"True")") != std::string::npos) return "";
  if (gang.has_been_whole()) return condition(kType, true, "Scheduled", "The gang has been bound.", now);
  if (trouble_of(gang).empty()) return "";
  return condition(kType, false, gang.problem.empty() ? "Unschedulable" : "SchedulerError", trouble_of(gang), now);
}

}  // namespace

std::string status_patch(const Gang& gang, Time now) {
  const std::optional<std::string> last = final_status(gang);
  const std::string members = last                             ? *last
                              : gang.api == Api::kCoscheduling ? coscheduling_status(gang, now)
                              : gang.api == Api::kVolcano      ? volcano_status(gang, now)
                                                               : kubernetes_status(gang, now);
  return members.empty() ? "" : R"({"status":{)" + members + "}}";
}

void record_event(Handle& handle, const Gang& gang, bool is_warning, std::string reason, std::string note) {
  if (!gang.group) return;
  const PodGroup& group = *gang.group;
  handle.record_event({gang.is_lone_pod ? "v1" : api_version_of(gang.api), gang.is_lone_pod ? "Pod" : "PodGroup",
                       group.ns, group.name, group.uid, is_warning, std::move(reason), "Scheduling", std::move(note)});
}

}  // namespace berth::gangs
