#include "plugins/devices/pod_claims.h"

#include <fmt/core.h>

#include <algorithm>

#include "framework/json/field.h"
#include "framework/model/cache_key.h"
#include "framework/support/input_error.h"

namespace berth::devices {
namespace {

constexpr std::string_view kImplicitPrefix = "deviceclass.resource.kubernetes.io/";

template <class Visit>
void for_each_in_field(const Labels& fields, std::string_view path, Visit&& visit) {
  thread_local simdjson::dom::parser parser;
  if (const std::string* text = fields.find(path)) Field(parse_json(parser, *text)).for_each(visit);
}

// Reads the form that nearly all pods have, `[{"name":"a","resourceClaimName":"b"}]`, without a JSON parser, because
// each attempt asks for it. False for any other form.
bool read_plain_entries(std::string_view text, std::vector<ClaimEntry>& entries) {
  const auto accept = [&](std::string_view part) {
    const bool found = text.starts_with(part);
    if (found) text.remove_prefix(part.size());
    return found;
  };
  const auto take_name = [&](std::string& name) {
    name = text.substr(0, text.find('"'));
    text.remove_prefix(name.size());
    return name.find('\\') == std::string::npos;
  };
  if (!accept("[")) return false;
  do {
    ClaimEntry& entry = entries.emplace_back();
    if (!accept(R"({"name":")") || !take_name(entry.name)) return false;
    const bool is_named = accept(R"(","resourceClaimName":")");
    if (!is_named && !accept(R"(","resourceClaimTemplateName":")")) return false;
    if (!take_name(is_named ? entry.claim_name : entry.template_name) || !accept(R"("})")) return false;
  } while (accept(","));
  return text == "]";
}

Status find_claim(const Cluster& cluster, const Pod& pod, const ClaimEntry& entry, Ptr<ResourceClaim>& claim) {
  const bool is_generated = !entry.template_name.empty();
  if (entry.claim_name.empty()) {
    if (entry.has_status) return Status::success();
    if (is_generated) return Status::unresolvable(fmt::format("pod \"{}\": ResourceClaim not created yet", pod.key()));
    return Status::unresolvable(fmt::format(
        "pod \"{}\", spec.resourceClaim \"{}\": none of the supported fields are set", pod.key(), entry.name));
  }
  claim = cluster.get<ResourceClaim>(pod.ns(), entry.claim_name);
  if (!claim)
    return Status::unresolvable(fmt::format("could not find ResourceClaim \"{}/{}\"", pod.ns(), entry.claim_name));
  if (claim->terminating)
    return Status::unresolvable(fmt::format("resourceclaim \"{}\" is being deleted", claim->name));
  if (is_generated && claim->owner_uid != pod.uid && claim->unreadable.empty())
    return Status::unresolvable(
        fmt::format("ResourceClaim {} was not created for pod {} (pod is not owner)", claim->key(), pod.key()));
  return Status::success();
}

}  // namespace

std::vector<ClaimEntry> claim_entries(const Pod& pod) {
  std::vector<ClaimEntry> entries;
  if (const std::string* text = pod.fields.find(kClaimsField); text != nullptr && !read_plain_entries(*text, entries)) {
    entries.clear();
    for_each_in_field(pod.fields, kClaimsField, [&](const Field& each) {
      entries.push_back(
          {each["name"].text(), each["resourceClaimTemplateName"].text(), each["resourceClaimName"].text()});
    });
  }
  for_each_in_field(pod.fields, kClaimStatusesField, [&](const Field& each) {
    const auto entry = std::ranges::find(entries, each["name"].view(), &ClaimEntry::name);
    if (entry == entries.end() || entry->template_name.empty()) return;
    entry->claim_name = each["resourceClaimName"].text();
    entry->has_status = true;
  });
  return entries;
}

bool may_name_claim(const Pod& pod, const ResourceClaim& claim) {
  const auto mentions = [&](const std::string* text) {
    return text != nullptr && text->find(claim.name) != std::string::npos;
  };
  return claim.ns == pod.ns() &&
         (mentions(pod.fields.find(kClaimStatusesField)) || mentions(pod.fields.find(kClaimsField)));
}

Status find_claims(const Cluster& cluster, const Pod& pod, std::vector<Ptr<ResourceClaim>>& claims) {
  try {
    for (const ClaimEntry& entry : claim_entries(pod)) {
      Ptr<ResourceClaim> claim;
      if (Status status = find_claim(cluster, pod, entry, claim); !status.ok()) return status;
      if (claim && std::ranges::count(claims, claim) == 0) claims.push_back(std::move(claim));
    }
  } catch (const InputError& error) {
    return Status::unresolvable(std::string("Berth cannot read the pod's resourceClaims: ") + error.what());
  }
  return Status::success();
}

std::string generated_claim_name(const Pod& pod, std::string_view purpose) {
  std::uint32_t hash = 2166136261U;  // FNV-1a, which is the same in every process.
  for (const char letter : pod.uid + std::string(purpose))
    hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  const std::string_view stem = std::string_view(pod.name).substr(0, 180);
  return fmt::format("{}-{}-{:05x}", stem.substr(0, stem.find_last_not_of('.') + 1), purpose, hash >> 12U);
}

std::string request_name(const ExtendedRequest& request) {
  return fmt::format("container-{}-request-{}", request.container_index, request.request_index);
}

bool ClassIndex::serves(const PodShape& shape) const {
  return std::ranges::any_of(shape.extended_requests,
                             [&](const ExtendedRequest& each) { return by_resource_.contains(each.resource); });
}

Ptr<ClaimSpec> ClassIndex::extended_spec(const PodShape& shape) const {
  const auto spec = std::make_shared<ClaimSpec>();
  for (const ExtendedRequest& each : shape.extended_requests) {
    const auto found = by_resource_.find(each.resource);
    if (found == by_resource_.end()) continue;
    const Option option{.name = request_name(each), .class_name = found->second->name, .count = each.amount};
    spec->requests.push_back({option.name, {option}, false, each.resource});
    spec->key += CacheKey::of(option.name, each.resource, each.amount);
  }
  std::ranges::sort(spec->requests, {}, &Request::name);
  return spec;
}

Ptr<ResourceClaim> ClassIndex::extended_claim(const Pod& pod) const {
  if (!serves(*pod.shape)) return nullptr;
  if (const auto stored = extended_claims_.find(pod.uid); stored != extended_claims_.end()) return stored->second;
  const auto claim = std::make_shared<ResourceClaim>();
  claim->ns = pod.ns();
  claim->name = generated_claim_name(pod, "extended-resources");
  claim->spec = extended_spec(*pod.shape);
  claim->owner_uid = pod.uid;
  claim->is_stored = false;
  return claim;
}

void ClassIndex::object_changed(const Object* before, const Object* after) {
  if (object_as<DeviceClass>(after != nullptr ? after : before) != nullptr) return index_classes();
  const auto is_extended = [](const ResourceClaim* claim) {
    return claim != nullptr && claim->annotations.contains(kExtendedClaimAnnotation) && !claim->owner_uid.empty();
  };
  if (const auto* claim = object_as<ResourceClaim>(before); is_extended(claim)) {
    const auto known = extended_claims_.find(claim->owner_uid);
    if (known != extended_claims_.end() && known->second.get() == claim) extended_claims_.erase(known);
  }
  if (const auto* claim = object_as<ResourceClaim>(after); is_extended(claim))
    extended_claims_[claim->owner_uid] = object_ptr<ResourceClaim>(*after);
}

// Of several classes for one resource, the newest wins, and then the first by name.
void ClassIndex::index_classes() {
  ++revision_;
  is_empty_ = true;
  for (const auto& entry : std::exchange(by_resource_, {})) provided_.remove(entry.first);
  cluster_.for_each<DeviceClass>([&](const Ptr<DeviceClass>& each) {
    is_empty_ = false;
    if (serves_implicit_names_) by_resource_[std::string(kImplicitPrefix) + each->name] = each;
    if (each->extended_resource.empty()) return;
    Ptr<DeviceClass>& chosen = by_resource_[each->extended_resource];
    if (!chosen || chosen->created < each->created) chosen = each;
  });
  for (const auto& entry : by_resource_) provided_.add(entry.first);
}

}  // namespace berth::devices
