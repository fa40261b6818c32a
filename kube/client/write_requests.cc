#include "kube/client/write_requests.h"

#include <nlohmann/json.hpp>

#include <string>
#include <utility>

#include "framework/json/json_text.h"

namespace berth {
namespace {

using nlohmann::json;

constexpr const char* kFenceAnnotation = "berth.scheduling/fence";

std::string path_of(const Pod& pod) { return object_path("v1", pod.ns(), "pods", pod.name); }

json this_version_of(const Pod& pod) { return {{"uid", pod.uid}, {"resourceVersion", pod.resource_version}}; }

ApiRequest status_patch(const Pod& pod, const json& patch, RequestQueue queue,
                        std::string_view type = kStrategicMergePatch) {
  return {.method = "PATCH",
          .path = path_of(pod) + "/status",
          .body = json_text(patch),
          .content_type = type,
          .queue = queue,
          .accept = kMetadataOnly};
}

}  // namespace

ApiRequest request_for(const BindPod& write, Time /*now*/) {
  const Pod& pod = *write.pod;
  json binding = {{"apiVersion", "v1"}, {"kind", "Binding"}};
  json& metadata = binding["metadata"] = this_version_of(pod);
  metadata["name"] = pod.name;
  for (const auto& [key, value] : write.annotations) metadata["annotations"][key] = value;
  binding["target"] = {{"kind", "Node"}, {"name", write.node}};
  return {.method = "POST",
          .path = path_of(pod) + "/binding",
          .body = json_text(binding),
          .queue = RequestQueue::kBinding,
          .key = pod.uid,
          .goes_first = write.urgent};
}

ApiRequest request_for(const FencePod& write, Time /*now*/) {
  if (write.by_condition) {
    const json condition = {{"type", kFenceAnnotation}, {"status", "True"}, {"message", write.nonce}};
    return status_patch(
        *write.pod, {{"metadata", this_version_of(*write.pod)}, {"status", {{"conditions", json::array({condition})}}}},
        RequestQueue::kBinding);
  }
  json metadata = this_version_of(*write.pod);
  metadata["annotations"][kFenceAnnotation] = write.nonce;
  return status_patch(*write.pod, {{"metadata", metadata}}, RequestQueue::kBinding, kMergePatch);
}

ApiRequest request_for(const EvictPod& write, Time now) {
  const json condition = {
      {"type", "DisruptionTarget"},
      {"status", "True"},
      {"reason", "PreemptionByScheduler"},
      {"lastTransitionTime", format_time(now)},
      {"observedGeneration", write.victim->generation},
      {"message", write.preemptor->shape->scheduler_name + ": preempting to accommodate a higher priority pod"}};
  return status_patch(
      *write.victim,
      {{"metadata", {{"uid", write.victim->uid}}}, {"status", {{"conditions", json::array({condition})}}}},
      RequestQueue::kBinding);
}

ApiRequest deletion_of(const Pod& pod) {
  return {"DELETE", path_of(pod), json_text({{"preconditions", {{"uid", pod.uid}}}}), kJson, RequestQueue::kBinding};
}

ApiRequest request_for(const ReportPending& write, Time now) {
  const Pod& pod = *write.pod;
  json status = json::object();
  if (write.nominated_node)
    status["nominatedNodeName"] = write.nominated_node->empty() ? json() : json(*write.nominated_node);
  if (write.condition) {
    status["conditions"].push_back(
        {{"type", "PodScheduled"},
         {"status", "False"},
         {"reason", write.condition->reason},
         {"message", write.condition->message},
         {"observedGeneration", write.condition->observed_generation},
         {"lastTransitionTime", format_time(pod.pending && pod.pending->since != Time() ? pod.pending->since : now)}});
  }
  ApiRequest request =
      status_patch(pod, {{"metadata", this_version_of(pod)}, {"status", status}}, RequestQueue::kStatus);
  request.key = pod.uid;
  return request;
}

ApiRequest request_for(const AnnotatePod& write, Time /*now*/) {
  json metadata = this_version_of(*write.pod);
  for (const auto& [key, value] : write.set) metadata["annotations"][key] = value;
  for (const std::string& key : write.remove) metadata["annotations"][key] = nullptr;
  return status_patch(*write.pod, {{"metadata", metadata}}, RequestQueue::kStatus);
}

ApiRequest request_for(const ApiWrite& write, Time /*now*/) {
  using enum ApiWrite::Verb;
  const WriteTarget& target = write.target;
  const bool posts_to_collection = write.verb == kCreate && target.subresource.empty();
  ApiRequest request{
      .method = write.verb == kCreate   ? "POST"
                : write.verb == kUpdate ? "PUT"
                : write.verb == kDelete ? "DELETE"
                                        : "PATCH",
      .path = object_path(target.api_version, target.ns, target.resource, posts_to_collection ? "" : target.name),
      .body = write.body,
      .content_type = write.verb == kPatch            ? kMergePatch
                      : write.verb == kStrategicPatch ? kStrategicMergePatch
                                                      : kJson,
      .queue = write.blocks_binding ? RequestQueue::kBinding : RequestQueue::kStatus};
  if (!target.subresource.empty()) request.path += '/' + url_escape(target.subresource);
  if (write.supersedes && !posts_to_collection) request.key = request.path;
  // A body that is no JSON object goes as it is, for the server to refuse.
  json body = write.body.empty() ? json::object() : json::parse(write.body, nullptr, false);
  const char* section = write.verb == kDelete ? "preconditions" : "metadata";
  if (!body.is_object() || (body.contains(section) && !body[section].is_object())) return request;
  if (!write.uid.empty()) body[section]["uid"] = write.uid;
  if (!write.resource_version.empty()) body[section]["resourceVersion"] = write.resource_version;
  request.body = json_text(body);
  return request;
}

ApiRequest request_for(const RequestEviction& write, Time /*now*/) {
  const Pod& pod = *write.pod;
  const json eviction = {{"apiVersion", "policy/v1"},
                         {"kind", "Eviction"},
                         {"metadata", {{"namespace", pod.ns()}, {"name", pod.name}}},
                         {"deleteOptions", {{"preconditions", {{"uid", pod.uid}}}}}};
  return {"POST", path_of(pod) + "/eviction", json_text(eviction), kJson, RequestQueue::kStatus};
}

}  // namespace berth
