#include "kube/client/lease_client.h"

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <iterator>
#include <optional>
#include <sstream>
#include <string>

#include "framework/json/json_text.h"
#include "framework/json/selectors.h"
#include "kube/client/server_json.h"

namespace berth {
namespace {

constexpr const char* kApiVersion = "coordination.k8s.io/v1";
// "EPOCH SEQUENCE DETAILS". The details are JSON.
constexpr const char* kCommittedAnnotation = "berth.scheduling/committed";
// "ADDRESS HOLDER": kube-scheduler keeps annotations, so the address says whose it is.
constexpr const char* kPeerAnnotation = "berth.scheduling/peer";

constexpr const char* kMarkerSuffix = "-berth-marker";
constexpr std::size_t kDigestDigits = kPodDigestBits / 4;

// Nothing unless the text is digests in hexadecimal, in order.
std::optional<std::vector<PodDigest>> decode_digests(std::string_view text) {
  if (text.size() % kDigestDigits != 0) return std::nullopt;
  std::vector<PodDigest> digests;
  for (const char* at = text.begin(); at != text.end(); at += kDigestDigits) {
    if (std::from_chars(at, at + kDigestDigits, digests.emplace_back(), 16).ptr != at + kDigestDigits)
      return std::nullopt;
  }
  return std::ranges::is_sorted(digests) ? std::optional(std::move(digests)) : std::nullopt;
}

std::string encode_digests(const std::vector<PodDigest>& digests) {
  std::string text;
  for (const PodDigest digest : digests) fmt::format_to(std::back_inserter(text), "{:0{}x}", digest, kDigestDigits);
  return text;
}

// Nothing unless it is well formed and was written in this very Lease, not one of which this is a restored copy.
std::optional<Commitment> decode_commitment(const std::string& text, const std::string& lease_uid) try {
  Commitment commitment;
  std::istringstream words(text);
  if (!(words >> commitment.position.epoch >> commitment.position.sequence) || commitment.position.epoch == 0)
    return std::nullopt;
  const nlohmann::json details = nlohmann::json::parse(words);
  if (details.at("lease").get<std::string>() != lease_uid) return std::nullopt;
  details.at("noOpenGrants").get_to(commitment.no_open_grants);
  details.at("noRecords").get_to(commitment.no_records);
  details.at("schedulerNames").get_to(commitment.scheduler_names);
  if (details.contains("grantedPods"))
    commitment.granted_pods = decode_digests(details["grantedPods"].get<std::string>());
  return commitment;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

std::string encode_commitment(const Commitment& commitment, const std::string& lease_uid) {
  nlohmann::json details = {{"lease", lease_uid},
                            {"noOpenGrants", commitment.no_open_grants},
                            {"noRecords", commitment.no_records},
                            {"schedulerNames", commitment.scheduler_names}};
  if (commitment.granted_pods) details["grantedPods"] = encode_digests(*commitment.granted_pods);
  return fmt::format("{} {} {}", commitment.position.epoch, commitment.position.sequence, json_text(details));
}

Lease decode_lease(const std::string& body) {
  simdjson::dom::parser parser;
  const Field object(parse_json(parser, body));
  const Meta meta = decode_meta(object["metadata"], true);
  const Field spec = object["spec"];
  Lease lease{meta.uid,
              meta.resource_version,
              spec["holderIdentity"].text(),
              std::chrono::seconds(spec["leaseDurationSeconds"].int32()),
              spec["acquireTime"].time({}),
              spec["renewTime"].time({}),
              spec["leaseTransitions"].int32()};
  lease.json = body;
  if (const std::string* text = meta.annotations.find(kCommittedAnnotation))
    lease.committed = decode_commitment(*text, lease.uid);
  if (const std::string* peer = meta.annotations.find(kPeerAnnotation);
      peer != nullptr && peer->ends_with(' ' + lease.holder))
    lease.peer_address = peer->substr(0, peer->find(' '));
  return lease;
}

}  // namespace

void LeaseClient::send(ApiRequest request, Reply reply) {
  request.queue = RequestQueue::kLease;
  request.timeout = config_.renew_deadline / 2;
  api_.send(std::move(request), [post = post_, reply = std::move(reply)](const ApiResponse& response) {
    absl::StatusOr<Lease> lease = read_if_ok(response.status, [&] { return decode_lease(response.body); });
    if (!lease.ok() && !absl::IsAborted(lease.status()) && !absl::IsNotFound(lease.status()) &&
        !absl::IsCancelled(lease.status()))
      spdlog::warn("Lease: {}", std::string(lease.status().message()));
    post([reply, lease = std::move(lease)] { reply(lease); });
  });
}

void LeaseClient::get(Reply reply) {
  send({.path = object_path(kApiVersion, config_.ns, "leases", config_.name)}, std::move(reply));
}

void LeaseClient::create_marker(std::function<void(absl::Status)> reply) {
  const nlohmann::json note = {
      {"kubernetes.io/description",
       "Berth has led under the Lease " + config_.name + ". Keep this for as long as a replica may be running."}};
  const nlohmann::json marker = {{"apiVersion", kApiVersion},
                                 {"kind", "Lease"},
                                 {"metadata", {{"name", config_.name + kMarkerSuffix}, {"annotations", note}}}};
  send({"POST", object_path(kApiVersion, config_.ns, "leases"), marker.dump()},
       [reply = std::move(reply)](const absl::StatusOr<Lease>& stored) { reply(stored.status()); });
}

void LeaseClient::put(const Lease& lease, Reply reply) {
  const bool is_new = lease.uid.empty();
  // The stored text carries the UID and resourceVersion, which are the preconditions.
  nlohmann::json object =
      is_new ? nlohmann::json{{"apiVersion", kApiVersion}, {"kind", "Lease"}, {"metadata", {{"name", config_.name}}}}
             : nlohmann::json::parse(lease.json);
  object["metadata"].erase("managedFields");
  nlohmann::json& annotations = object["metadata"]["annotations"];
  if (lease.committed) annotations[kCommittedAnnotation] = encode_commitment(*lease.committed, lease.uid);
  if (!lease.peer_address.empty()) annotations[kPeerAnnotation] = lease.peer_address + ' ' + lease.holder;
  object["spec"].update({{"holderIdentity", lease.holder},
                         {"leaseDurationSeconds", std::chrono::ceil<std::chrono::seconds>(lease.duration).count()},
                         {"acquireTime", format_micro_time(lease.acquired)},
                         {"renewTime", format_micro_time(lease.renewed)},
                         {"leaseTransitions", lease.transitions}});
  send({is_new ? "POST" : "PUT", object_path(kApiVersion, config_.ns, "leases", is_new ? "" : config_.name),
        object.dump()},
       std::move(reply));
}

}  // namespace berth
