#include "plugins/devices/claim_writes.h"

#include <fmt/core.h>

#include <algorithm>

#include "framework/json/json_text.h"
#include "plugins/devices/pod_claims.h"
#include "plugins/devices/protobuf.h"

namespace berth::devices {
namespace {

// Field numbers, from Kubernetes' generated.proto files.
constexpr unsigned kClaimMetadata = 1;
constexpr unsigned kClaimStatus = 3;
constexpr unsigned kMetadataUid = 5;
constexpr unsigned kMetadataVersion = 6;
constexpr unsigned kMetadataAnnotations = 12;
constexpr unsigned kMetadataFinalizers = 14;
constexpr unsigned kStatusReservedFor = 2;

ApiWrite write_to(const ResourceClaim& claim, ApiWrite::Verb verb, std::string subresource, std::string body) {
  return {.verb = verb,
          .target = {std::string(kApiVersion), "resourceclaims", claim.ns, claim.name, std::move(subresource)},
          .body = std::move(body),
          .uid = claim.uid,
          .resource_version = claim.resource_version,
          .blocks_binding = true};
}

ApiWrite patch_of(const ResourceClaim& claim, std::string subresource, std::string body) {
  return write_to(claim, ApiWrite::Verb::kPatch, std::move(subresource), std::move(body));
}

// `metadata` is merged into the claim's. Any `reserved_for` replaces that list.
ApiWrite protobuf_update(const ResourceClaim& claim, std::string metadata, std::optional<std::string> reserved_for) {
  ApiWrite write = write_to(claim, ApiWrite::Verb::kUpdate, reserved_for ? "status" : "", "");
  metadata += protobuf::field(kMetadataUid, claim.uid) + protobuf::field(kMetadataVersion, claim.resource_version);
  write.edit_protobuf = [metadata = std::move(metadata),
                         reserved_for = std::move(reserved_for)](std::string_view encoded) {
    return protobuf::edit_object(encoded, [&](std::string_view object) -> std::optional<std::string> {
      if (!reserved_for) return std::string(object) + protobuf::field(kClaimMetadata, metadata);
      const auto outer = protobuf::split(object, kClaimStatus);
      const auto status = outer ? protobuf::split(outer->taken, kStatusReservedFor) : std::nullopt;
      if (!status) return std::nullopt;
      return outer->rest + protobuf::field(kClaimStatus, status->rest + *reserved_for) +
             protobuf::field(kClaimMetadata, metadata);
    });
  };
  return write;
}

std::string consumers_json(const std::vector<Consumer>& consumers) {
  std::string json;
  for (const Consumer& each : consumers) {
    json += fmt::format(R"({}{{"apiGroup":{},"resource":{},"name":{},"uid":{}}})", json.empty() ? "" : ",",
                        json_string(each.api_group), json_string(each.resource), json_string(each.name),
                        json_string(each.uid));
  }
  return json.empty() ? "null" : '[' + json + ']';
}

bool has_request(const Allocation& allocation, const std::string& name) {
  return std::ranges::count(allocation.devices, name, &AllocatedDevice::request) != 0;
}

// A claim that `pod` owns. `metadata` is further members of the metadata, as JSON without braces.
ApiWrite create_claim(const Pod& pod, const std::string& name, std::string_view metadata, std::string_view spec) {
  return {.verb = ApiWrite::Verb::kCreate,
          .target = {std::string(kApiVersion), "resourceclaims", pod.ns(), name},
          .body = fmt::format(R"({{"apiVersion":"{}","kind":"ResourceClaim","metadata":{{"namespace":{},"name":{},{},)"
                              R"("ownerReferences":[{{"apiVersion":"v1","kind":"Pod","name":{},"uid":{},)"
                              R"("controller":true,"blockOwnerDeletion":true}}]}},"spec":{}}})",
                              kApiVersion, json_string(pod.ns()), json_string(name), metadata, json_string(pod.name),
                              json_string(pod.uid), spec),
          .blocks_binding = true};
}

}  // namespace

ApiWrite annotate_claim(const ResourceClaim& claim, std::string_view key, const std::string& value, bool adds_finalizer,
                        Encoding encoding) {
  adds_finalizer &= !claim.has_finalizer();
  if (encoding == Encoding::kProtobuf) {
    const std::string entry =
        protobuf::field(kMetadataAnnotations, protobuf::field(1, key) + protobuf::field(2, value));
    return protobuf_update(claim, entry + (adds_finalizer ? protobuf::field(kMetadataFinalizers, kFinalizer) : ""),
                           std::nullopt);
  }
  std::string body =
      R"({"metadata":{"annotations":{)" + json_string(key) + ':' + (value.empty() ? "null" : json_string(value)) + '}';
  if (adds_finalizer) {
    std::vector<std::string> finalizers = claim.finalizers;
    finalizers.emplace_back(kFinalizer);
    body += R"(,"finalizers":)" + json_strings(finalizers);
  }
  return patch_of(claim, "", body + "}}");
}

ApiWrite set_consumers(const ResourceClaim& claim, const std::vector<Consumer>& consumers, Encoding encoding) {
  if (encoding == Encoding::kJson)
    return patch_of(claim, "status", R"({"status":{"reservedFor":)" + consumers_json(consumers) + "}}");
  std::string list;
  for (const Consumer& each : consumers) {
    list += protobuf::field(kStatusReservedFor, protobuf::field(1, each.api_group) + protobuf::field(3, each.resource) +
                                                    protobuf::field(4, each.name) + protobuf::field(5, each.uid));
  }
  return protobuf_update(claim, "", std::move(list));
}

ApiWrite set_allocation(const ResourceClaim& claim, const NewAllocation& allocation,
                        const std::vector<Consumer>& consumers) {
  return patch_of(
      claim, "status",
      R"({"status":{"allocation":)" + allocation.json() + R"(,"reservedFor":)" + consumers_json(consumers) + "}}");
}

ApiWrite clear_status(const ResourceClaim& claim) {
  return patch_of(claim, "status", R"({"status":{"allocation":null,"reservedFor":null,"devices":null}})");
}

ApiWrite remove_finalizer(const ResourceClaim& claim) {
  std::vector<std::string> finalizers = claim.finalizers;
  std::erase(finalizers, kFinalizer);
  return patch_of(claim, "", R"({"metadata":{"finalizers":)" + json_strings(finalizers) + "}}");
}

ApiWrite delete_claim(const ResourceClaim& claim) { return write_to(claim, ApiWrite::Verb::kDelete, "", ""); }

ApiWrite create_extended_claim(const Pod& pod, const ResourceClaim& claim, const Allocation& allocation,
                               const Intent& intent) {
  std::string requests;
  for (const Request& request : claim.spec->requests) {
    if (!has_request(allocation, request.name)) continue;
    const Option& option = request.options.front();
    requests +=
        fmt::format(R"({}{{"name":"{}","exactly":{{"deviceClassName":{},"allocationMode":"ExactCount","count":{}}}}})",
                    requests.empty() ? "" : ",", request.name, json_string(option.class_name), option.count);
  }
  return create_claim(pod, claim.name,
                      fmt::format(R"("finalizers":["{}"],"annotations":{{"{}":"true","{}":{}}})", kFinalizer,
                                  kExtendedClaimAnnotation, kIntentAnnotation, json_string(intent.text())),
                      R"({"devices":{"requests":[)" + requests + "]}}");
}

ApiWrite set_extended_status(const Pod& pod, const std::string& claim_name, const Allocation& allocation) {
  std::string mappings;
  for (const ExtendedRequest& each : pod.shape->extended_requests) {
    if (!has_request(allocation, request_name(each))) continue;
    mappings +=
        fmt::format(R"({}{{"containerName":{},"resourceName":{},"requestName":"{}"}})", mappings.empty() ? "" : ",",
                    json_string(each.container), json_string(each.resource), request_name(each));
  }
  return {.target = {"v1", "pods", pod.ns(), pod.name, "status"},
          .body = fmt::format(
              R"({{"status":{{"extendedResourceClaimStatus":{{"resourceClaimName":{},"requestMappings":[{}]}}}}}})",
              json_string(claim_name), mappings),
          .uid = pod.uid,
          .resource_version = pod.resource_version,
          .blocks_binding = true};
}

}  // namespace berth::devices
