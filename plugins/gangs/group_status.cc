#include "plugins/gangs/group_status.h"

#include <fmt/core.h>

#include "framework/json/json_text.h"

namespace berth::gangs {
namespace {

std::string condition(const char* type, bool is_true, const char* reason, const std::string& message, Time now) {
  return fmt::format(
      R"("conditions":[{{"type":"{}","status":"{}","reason":"{}","message":{},"lastTransitionTime":"{}"}}])", type,
      is_true ? "True" : "False", reason, json_string(message), format_time(now));
}

const std::string& trouble_of(const Gang& gang) { return gang.problem.empty() ? gang.wait.message : gang.problem; }

// Berth does not watch pods that have finished, so it cannot tell the phases Finished and Failed apart, and leaves the
// phase as it is once a gang that ran has no pods.
std::string coscheduling_status(const Gang& gang, Time now) {
  if (gang.group->has_run && gang.bound.empty() && gang.pending.empty()) return R"("running":0)";
  const bool runs =
      gang.has_been_whole() && (gang.group->has_run || gang.started >= std::max<std::size_t>(gang.minimum(), 1));
  if (runs) return fmt::format(R"("phase":"Running","running":{})", gang.started);
  if (!gang.problem.empty()) return fmt::format(R"("phase":"Unknown","running":{})", gang.started);
  if (gang.bound.empty() && !gang.is_recorded) {
    // A gang that has not been tried yet may be placed in a moment, which saves this write.
    return gang.wait.message.empty() && gang.minimum() > 1 && !gang.group->has_run ? ""
                                                                                   : R"("phase":"Pending","running":0)";
  }
  const std::string start = gang.started == 0 ? fmt::format(R"(,"scheduleStartTime":"{}")", format_time(now)) : "";
  return fmt::format(R"("phase":"Scheduling","running":{}{})", gang.started, start);
}

// Operators create no pods until the phase has left Pending. Every group is admitted at once, since only pods that
// exist can make an autoscaler add nodes.
std::string volcano_status(const Gang& gang, Time now) {
  if (gang.group->has_run && gang.bound.empty() && gang.pending.empty()) return R"("running":0)";
  if (gang.has_been_whole()) {
    return fmt::format(R"("phase":"Running","running":{},{})", gang.started,
                       condition("Scheduled", true, "Scheduled", "The gang has been bound.", now));
  }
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
  const std::string members = gang.api == Api::kCoscheduling ? coscheduling_status(gang, now)
                              : gang.api == Api::kVolcano    ? volcano_status(gang, now)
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
