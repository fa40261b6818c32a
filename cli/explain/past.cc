#include "cli/explain/past.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <set>

#include "cli/decision_files.h"
#include "framework/json/field.h"
#include "kube/client/reader.h"
#include "kube/client/url.h"

namespace berth {
namespace {

// False if the list could not be read.
template <class Visit>
bool visit_list(const Connection& connection, const std::string& path, const std::string& fields, Visit&& visit) {
  const ApiResponse response =
      ApiReader(connection).get(path + "?fieldSelector=" + url_escape(fields), std::chrono::seconds(10));
  if (!response.status.ok()) return false;
  simdjson::dom::parser parser;
  const Field list(parse_json(parser, response.body));
  list["items"].for_each(visit);
  return true;
}

// Empty while somebody holds the Lease.
std::string vacancy_of(const Field& lease, Time now) {
  const Field metadata = lease["metadata"];
  const Field spec = lease["spec"];
  const std::string name = fmt::format("the Lease {}/{}", metadata["namespace"].view(), metadata["name"].view());
  if (spec["holderIdentity"].view().empty()) return name + " has been released, and nobody has taken it";
  const Time renewed = spec["renewTime"].time({});
  if (renewed + std::chrono::seconds(spec["leaseDurationSeconds"].int32()) >= now) return "";
  return fmt::format("{} last renewed {} at {}", spec["holderIdentity"].view(), name, format_time(renewed));
}

}  // namespace

std::optional<PastDecision> decision_on_disk(const Pod& pod, const std::string& data_dir) {
  simdjson::dom::parser parser;
  for (const std::string& line : DecisionFiles::about(pod.key(), data_dir)) {
    const Field decision(parse_json(parser, line));
    if (decision["uid"].view() != pod.uid || decision["result"].view() != "scheduled" ||
        decision["node"].view() != pod.node_name)
      continue;
    const std::string why = decision["why"].text();
    return PastDecision{decision["time"].text(),
                        fmt::format("Assigned to {}{}", pod.node_name, why.empty() ? "" : " (" + why + ")")};
  }
  return std::nullopt;
}

std::optional<PastDecision> decision_in_event(const Pod& pod, const Connection& connection) {
  std::optional<PastDecision> found;
  visit_list(connection, object_path("v1", pod.ns(), "events"), "reason=Scheduled,involvedObject.uid=" + pod.uid,
             [&](const Field& event) {
               found = {event["eventTime"].text(event["firstTimestamp"].view()), event["message"].text()};
             });
  return found;
}

std::vector<std::string> absent_leaders(const std::vector<PodPtr>& pods, const SchedulerConfig& config,
                                        const Connection& connection, Time now) {
  std::set<std::string> schedulers;
  for (const PodPtr& pod : pods) {
    if (pod->node_name.empty()) schedulers.insert(pod->shape->scheduler_name);
  }
  const LeaderElectionConfig& election = config.leader_election;
  std::vector<std::string> sentences;
  for (const std::string& scheduler : schedulers) {
    const bool is_ours = std::ranges::count(config.profiles, scheduler, &ProfileConfig::scheduler_name) != 0;
    if (is_ours && !election.enabled) continue;
    // Another scheduler's Lease most often has its name, as that of Berth's chart does.
    std::vector<std::string> vacancies;
    const bool is_read =
        visit_list(connection, object_path("coordination.k8s.io/v1", is_ours ? election.ns : "", "leases"),
                   "metadata.name=" + (is_ours ? election.name : scheduler),
                   [&](const Field& lease) { vacancies.push_back(vacancy_of(lease, now)); });
    if (is_read && is_ours && vacancies.empty())
      vacancies.push_back(
          fmt::format("there is no Lease {}/{}, though a scheduler may run without one", election.ns, election.name));
    if (!vacancies.empty() && std::ranges::count(vacancies, "") == 0)
      sentences.push_back(fmt::format("No leader is alive for {}: {}.", scheduler, vacancies.front()));
  }
  return sentences;
}

}  // namespace berth
