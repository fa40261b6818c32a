#include "plugins/devices/pod_claims.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "framework/json/field.h"
#include "framework/model/cache_key.h"
#include "framework/support/input_error.h"
#include "plugins/moves/replacement.h"

namespace berth::devices {
namespace {

constexpr std::string_view kImplicitPrefix = "deviceclass.resource.kubernetes.io/";

template <class Visit>
void for_each_in_field(const Labels& fields, std::string_view path, Visit&& visit) {
  thread_local simdjson::dom::parser parser;
  if (const std::string* text = fields.find(path)) Field(parse_json(parser, *text)).for_each(visit);
}

Status find_claim(const Cluster& cluster, const Pod& pod, const ClaimEntry& entry, Ptr<ResourceClaim>& claim) {
  const bool is_generated = !entry.template_name.empty();
  if (entry.claim_name.empty()) {
    if (entry.has_status) return Status::success();
    if (is_generated) {
      const bool has_template = cluster.get<ResourceClaimTemplate>(pod.ns(), entry.template_name) != nullptr;
      return Status::unresolvable(
          fmt::format("pod \"{}\": ResourceClaim not created yet", pod.key()) +
          (has_template ? "" : fmt::format(", and Berth sees no ResourceClaimTemplate \"{}\"", entry.template_name)));
    }
    return Status::unresolvable(fmt::format(
        "pod \"{}\", spec.resourceClaim \"{}\": none of the supported fields are set", pod.key(), entry.name));
  }
  claim = cluster.get<ResourceClaim>(pod.ns(), entry.claim_name);
  if (!claim)
    return Status::unresolvable(fmt::format("could not find ResourceClaim \"{}/{}\"", pod.ns(), entry.claim_name));
  if (claim->terminating)
    return Status::unresolvable(fmt::format("resourceclaim \"{}\" is being deleted", claim->name));
  if (is_generated && !claim->owner_uid.empty() && claim->owner_uid == replaced_uid(pod)) {
    // A made-up replacement would get a new claim from the same template.
    ResourceClaim fresh{{claim->ns, std::string(kReplacementPrefix) + claim->name}, claim->spec};
    fresh.unreadable = claim->unreadable;
    fresh.owner_uid = pod.uid;
    claim = std::make_shared<const ResourceClaim>(std::move(fresh));
  }
  if (is_generated && claim->owner_uid != pod.uid && claim->unreadable.empty())
    return Status::unresolvable(
        fmt::format("ResourceClaim {} was not created for pod {} (pod is not owner)", claim->key(), pod.key()));
  return Status::success();
}

std::string request_name(const ExtendedRequest& request) {
  return fmt::format("container-{}-request-{}", request.container_index, request.request_index);
}

void add_request(const ExtendedRequest& wanted, std::int64_t count, const DeviceClass& of_class, ClaimSpec& spec) {
  const Option option{.name = request_name(wanted), .class_name = of_class.name, .count = count};
  spec.requests.push_back({option.name, {option}, false, wanted.resource});
  spec.key += CacheKey::of(option.name, wanted.resource, count);
}

// `wanted` are the containers' requests for one resource, in order. With `reuses`, an init container that ends before
// the next one starts borrows the devices of those that keep running, and all that fall short share one more request.
void add_requests(std::span<const ExtendedRequest* const> wanted, const DeviceClass& of_class, bool reuses,
                  ClaimSpec& spec) {
  const auto map = [&](const ExtendedRequest& user, const ExtendedRequest& owner) {
    spec.mappings.push_back({user.container, user.resource, request_name(owner)});
  };
  std::vector<const ExtendedRequest*> still_short;
  const ExtendedRequest* shortest = nullptr;
  std::int64_t most_missing = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const ExtendedRequest& each = *wanted[i];
    if (!reuses || !each.ends_early) {
      add_request(each, each.amount, of_class, spec);
      map(each, each);
      continue;
    }
    std::int64_t missing = each.amount;
    for (const ExtendedRequest* later : wanted.subspan(i + 1)) {
      if (later->ends_early || missing <= 0) continue;
      map(each, *later);
      missing -= later->amount;
    }
    if (missing > 0) still_short.push_back(&each);
    if (missing <= most_missing) continue;
    shortest = &each;
    most_missing = missing;
  }
  if (shortest == nullptr) return;
  add_request(*shortest, most_missing, of_class, spec);
  for (const ExtendedRequest* each : still_short) map(*each, *shortest);
}

// Throws InputError.
std::vector<ClaimEntry> read_entries(const Pod& pod) {
  std::vector<ClaimEntry> entries;
  for_each_in_field(pod.fields, kClaimsField, [&](const Field& each) {
    entries.push_back(
        {each["name"].text(), each["resourceClaimTemplateName"].text(), each["resourceClaimName"].text()});
  });
  for_each_in_field(pod.fields, kClaimStatusesField, [&](const Field& each) {
    const auto entry = std::ranges::find(entries, each["name"].view(), &ClaimEntry::name);
    if (entry == entries.end() || entry->template_name.empty()) return;
    entry->claim_name = each["resourceClaimName"].text();
    entry->has_status = true;
  });
  return entries;
}

}  // namespace

std::vector<ClaimEntry> claim_entries(const Pod& pod) try { return read_entries(pod); } catch (const InputError&) {
  return {};
}

std::vector<std::string> claim_names(const Pod& pod) {
  std::vector<std::string> names;
  for (ClaimEntry& entry : claim_entries(pod)) {
    if (!entry.claim_name.empty() && std::ranges::count(names, entry.claim_name) == 0)
      names.push_back(std::move(entry.claim_name));
  }
  return names;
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
    for (const ClaimEntry& entry : read_entries(pod)) {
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

std::string resource_of_class(std::string_view name) { return std::string(kImplicitPrefix).append(name); }

void ClassIndex::follow(const KubernetesRelease& release) {
  serves_implicit_names_ = release.has_feature("DRAExtendedResource", 36);
  reuses_devices_ = release.at_least(35);
}

const DeviceClass* ClassIndex::counted_as(std::string_view resource) const {
  const auto found = by_resource_.find(resource);
  return found != by_resource_.end() ? found->second.get() : nullptr;
}

const DeviceClass* ClassIndex::serving(std::string_view resource) const {
  return serves_implicit_names_ || !resource.starts_with(kImplicitPrefix) ? counted_as(resource) : nullptr;
}

std::string_view ClassIndex::resource_served_by(std::string_view class_name) const {
  const Ptr<DeviceClass> found = cluster_.get<DeviceClass>("", class_name);
  return found && counted_as(found->extended_resource) == found.get() ? std::string_view(found->extended_resource) : "";
}

bool ClassIndex::serves(const PodShape& shape) const {
  return std::ranges::any_of(shape.extended_requests,
                             [&](const ExtendedRequest& each) { return serving(each.resource) != nullptr; });
}

std::vector<Ptr<ResourceClaim>> ClassIndex::stored_claims_of(const Pod& pod) const {
  std::vector<Ptr<ResourceClaim>> claims;
  if (pod.shape->has_resource_claims) {
    for (const std::string& name : claim_names(pod)) {
      if (Ptr<ResourceClaim> claim = cluster_.get<ResourceClaim>(pod.ns(), name)) claims.push_back(std::move(claim));
    }
  }
  const auto extended = pod.shape->extended_requests.empty() ? extended_claims_.end() : extended_claims_.find(pod.uid);
  if (extended != extended_claims_.end()) claims.push_back(extended->second);
  return claims;
}

bool ClassIndex::has_allocated_extended_claim(const Pod& pod) const {
  const auto found = pod.shape->extended_requests.empty() ? extended_claims_.end() : extended_claims_.find(pod.uid);
  return found != extended_claims_.end() && found->second->allocation;
}

Ptr<ClaimSpec> ClassIndex::extended_spec(const PodShape& shape) const {
  std::map<std::string_view, std::vector<const ExtendedRequest*>> wanted;
  for (const ExtendedRequest& each : shape.extended_requests) wanted[each.resource].push_back(&each);
  const auto spec = std::make_shared<ClaimSpec>();
  for (const auto& [resource, requests] : wanted) {
    if (const DeviceClass* of_class = serving(resource)) add_requests(requests, *of_class, reuses_devices_, *spec);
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
  by_resource_.clear();
  cluster_.for_each<DeviceClass>([&](const Ptr<DeviceClass>& each) {
    by_resource_[resource_of_class(each->name)] = each;
    if (each->extended_resource.empty()) return;
    Ptr<DeviceClass>& chosen = by_resource_[each->extended_resource];
    if (!chosen || chosen->created < each->created) chosen = each;
  });
}

}  // namespace berth::devices
