#include "plugins/devices/claim_writes.h"

#include <nlohmann/json.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <array>
#include <initializer_list>

namespace berth::devices {
namespace {

using Json = nlohmann::ordered_json;

// Field numbers, from Kubernetes' generated.proto files.
constexpr unsigned kEnvelopeObject = 2;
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

ApiWrite patch_of(const ResourceClaim& claim, const char* part, Json value) {
  const std::string subresource = std::string_view(part) == "status" ? part : "";
  return write_to(claim, ApiWrite::Verb::kPatch, subresource, Json{{part, std::move(value)}}.dump());
}

// A protobuf message of strings and embedded messages. Fields that are appended to a message replace a scalar, extend a
// list or map, and are merged into a message.
std::string message_of(std::initializer_list<std::pair<unsigned, std::string_view>> fields) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const auto& [number, contents] : fields) writer.add_bytes(number, contents.data(), contents.size());
  return message;
}

// Returns the contents of each occurrence of a field, and leaves all other bytes in `message`.
std::string take_field(std::string& message, unsigned number) {
  std::string taken;
  std::string rest;
  protozero::pbf_reader reader(message);
  for (const char* begin = message.data(); reader.next(); begin = reader.data().data()) {
    if (reader.tag() == number && reader.has_wire_type(protozero::pbf_wire_type::length_delimited)) {
      taken += reader.get_bytes();
    } else {
      reader.skip();
      rest.append(begin, reader.data().data());
    }
  }
  message = std::move(rest);
  return taken;
}

// `metadata` is merged into the claim's. Any `reserved_for` replaces that list.
ApiWrite protobuf_update(const ResourceClaim& claim, std::string metadata, std::optional<std::string> reserved_for) {
  ApiWrite write = write_to(claim, ApiWrite::Verb::kUpdate, reserved_for ? "status" : "", "");
  metadata += message_of({{kMetadataUid, claim.uid}, {kMetadataVersion, claim.resource_version}});
  write.edit_protobuf = [metadata = std::move(metadata),
                         reserved_for = std::move(reserved_for)](std::string_view encoded) -> std::string {
    const std::string magic("k8s\0", 4);
    if (!encoded.starts_with(magic)) return "";
    try {
      std::string envelope(encoded.substr(magic.size()));
      std::string object = take_field(envelope, kEnvelopeObject);
      if (reserved_for) {
        std::string status = take_field(object, kClaimStatus);
        take_field(status, kStatusReservedFor);
        object += message_of({{kClaimStatus, status + *reserved_for}});
      }
      return magic + envelope + message_of({{kEnvelopeObject, object + message_of({{kClaimMetadata, metadata}})}});
    } catch (const protozero::exception&) {
      return "";
    }
  };
  return write;
}

// Null if there are none.
Json consumers_json(const std::vector<Consumer>& consumers) {
  Json list;
  for (const Consumer& each : consumers)
    list.push_back({{"apiGroup", each.api_group}, {"resource", each.resource}, {"name", each.name}, {"uid", each.uid}});
  return list;
}

Json result_json(const AllocatedDevice& each) {
  Json result = {{"request", each.request}, {"driver", each.driver}, {"pool", each.pool}, {"device", each.device}};
  if (each.admin_access) result["adminAccess"] = true;
  if (each.share) {
    result["shareID"] = each.share->id;
    for (const auto& [name, amount] : each.share->consumed) result["consumedCapacity"][name] = amount.text();
  }
  if (each.binding_conditions) {
    result["bindingConditions"] = each.binding_conditions->ready;
    result["bindingFailureConditions"] = each.binding_conditions->failed;
  }
  return result;
}

Json term_json(const NodeSelectorTerm& term) {
  constexpr std::array kOperators = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"};
  Json members;
  for (const auto& [name, list] : {std::pair("matchExpressions", &term.expressions), {"matchFields", &term.fields}}) {
    for (const Requirement& each : *list) {
      members[name].push_back(
          {{"key", each.key}, {"operator", kOperators.at(static_cast<std::size_t>(each.op))}, {"values", each.values}});
    }
  }
  return members;
}

Json allocation_json(const NewAllocation& allocation, Time now) {
  Json results = Json::array();
  for (std::size_t i = 0; i < allocation.devices.size(); ++i) {
    results.push_back(result_json(allocation.devices[i]));
    if (i < allocation.tolerations.size() && !allocation.tolerations[i].empty())
      results.back()["tolerations"] = Json::parse(allocation.tolerations[i]);
  }
  Json config = Json::array();
  for (const NewAllocation::Config& each : allocation.config) {
    config.push_back({{"source", each.is_from_class ? "FromClass" : "FromClaim"},
                      {"requests", each.requests},
                      {"opaque", Json::parse(each.opaque)}});
  }
  Json all = {{"devices", {{"results", std::move(results)}, {"config", std::move(config)}}},
              {"allocationTimestamp", format_time(now)}};
  if (allocation.nodes) all["nodeSelector"]["nodeSelectorTerms"].push_back(term_json(allocation.nodes->terms.front()));
  return all;
}

}  // namespace

ApiWrite annotate_claim(const ResourceClaim& claim, std::string_view key, const std::string& value, bool adds_finalizer,
                        Encoding encoding) {
  adds_finalizer &= !claim.has_finalizer();
  if (encoding == Encoding::kProtobuf) {
    std::string metadata = message_of({{kMetadataAnnotations, message_of({{1, key}, {2, value}})}});
    if (adds_finalizer) metadata += message_of({{kMetadataFinalizers, kFinalizer}});
    return protobuf_update(claim, std::move(metadata), std::nullopt);
  }
  Json metadata;
  metadata["annotations"][std::string(key)] = value.empty() ? Json() : Json(value);
  if (adds_finalizer) (metadata["finalizers"] = claim.finalizers).push_back(kFinalizer);
  return patch_of(claim, "metadata", std::move(metadata));
}

ApiWrite set_consumers(const ResourceClaim& claim, const std::vector<Consumer>& consumers, Encoding encoding) {
  if (encoding == Encoding::kJson) return patch_of(claim, "status", {{"reservedFor", consumers_json(consumers)}});
  std::string list;
  for (const Consumer& each : consumers) {
    list += message_of(
        {{kStatusReservedFor, message_of({{1, each.api_group}, {3, each.resource}, {4, each.name}, {5, each.uid}})}});
  }
  return protobuf_update(claim, "", std::move(list));
}

ApiWrite set_allocation(const ResourceClaim& claim, const NewAllocation& allocation, Time now,
                        const std::vector<Consumer>& consumers) {
  return patch_of(claim, "status",
                  {{"allocation", allocation_json(allocation, now)}, {"reservedFor", consumers_json(consumers)}});
}

ApiWrite clear_status(const ResourceClaim& claim) {
  return patch_of(claim, "status", {{"allocation", nullptr}, {"reservedFor", nullptr}, {"devices", nullptr}});
}

ApiWrite remove_finalizer(const ResourceClaim& claim) {
  std::vector<std::string> finalizers = claim.finalizers;
  std::erase(finalizers, kFinalizer);
  return patch_of(claim, "metadata", {{"finalizers", finalizers}});
}

ApiWrite delete_claim(const ResourceClaim& claim) { return write_to(claim, ApiWrite::Verb::kDelete, "", ""); }

ApiWrite create_extended_claim(const Pod& pod, const ResourceClaim& claim, const Allocation& allocation,
                               const Intent& intent) {
  Json object = {{"apiVersion", kApiVersion}, {"kind", "ResourceClaim"}};
  Json& metadata = object["metadata"] = {{"namespace", pod.ns()}, {"name", claim.name}};
  metadata["finalizers"].push_back(kFinalizer);
  metadata["annotations"][std::string(kExtendedClaimAnnotation)] = "true";
  metadata["annotations"][std::string(kIntentAnnotation)] = intent.text();
  metadata["ownerReferences"].push_back({{"apiVersion", "v1"},
                                         {"kind", "Pod"},
                                         {"name", pod.name},
                                         {"uid", pod.uid},
                                         {"controller", true},
                                         {"blockOwnerDeletion", true}});
  for (const Request& request : claim.spec->requests) {
    if (!allocation.meets(request.name)) continue;
    const Option& option = request.options.front();
    const Json exactly = {
        {"deviceClassName", option.class_name}, {"allocationMode", "ExactCount"}, {"count", option.count}};
    object["spec"]["devices"]["requests"].push_back({{"name", request.name}, {"exactly", exactly}});
  }
  return {.verb = ApiWrite::Verb::kCreate,
          .target = {std::string(kApiVersion), "resourceclaims", pod.ns(), claim.name},
          .body = object.dump(),
          .blocks_binding = true};
}

ApiWrite set_extended_status(const Pod& pod, const std::string& claim_name,
                             const std::vector<ClaimSpec::Mapping>& mappings) {
  Json patch;
  Json& status = patch["status"]["extendedResourceClaimStatus"];
  status["resourceClaimName"] = claim_name;
  for (const auto& [container, resource, request] : mappings)
    status["requestMappings"].push_back(
        {{"containerName", container}, {"resourceName", resource}, {"requestName", request}});
  return {.target = {"v1", "pods", pod.ns(), pod.name, "status"},
          .body = patch.dump(),
          .uid = pod.uid,
          .resource_version = pod.resource_version,
          .blocks_binding = true};
}

}  // namespace berth::devices
