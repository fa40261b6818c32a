#include "simulation/api/unmodelled_limits.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth::simulation {
namespace {

bool has_attributes_scope(const ResourceQuota& quota) {
  return std::ranges::count(quota.scopes, "VolumeAttributesClass", &Requirement::key) != 0;
}

bool is_extended(const ResourceQuota::Limit& limit) { return limit.resource.find('/') != std::string::npos; }

// Whether a quota's limit of this name counts objects of the kind.
bool counts_kind(std::string_view limit, const KindSpec& kind) {
  if (kind.name == "ResourceClaim" && limit.ends_with(".deviceclass.resource.k8s.io/devices")) return true;
  if (limit.starts_with("count/")) limit.remove_prefix(limit.find('/') + 1);
  return limit.substr(0, limit.find('.')) == kind.resource;
}

bool is_out_of_bounds(const LimitRange::Item& item, const ClaimFacts& claim) {
  const auto least = item.min.find("storage");
  const auto most = item.max.find("storage");
  return (least != item.min.end() && claim.bytes < to_amount(kMemory, least->second)) ||
         (most != item.max.end() && claim.bytes > to_amount(kMemory, most->second));
}

}  // namespace

void UnmodelledLimits::on_change(ObjectId id, const Record& /*before*/, const Record& after) {
  if (after.object.index() > 1 && after.details->kind == "DeviceClass" && !after.details->json.empty()) {
    simdjson::dom::parser parser;
    served_by_classes_.insert(Field(parse_json(parser, after.details->json))["spec"]["extendedResourceName"].text());
    served_by_classes_.insert("deviceclass.resource.kubernetes.io/" + after.details->name);
  }
  if (after.is_for_scheduler()) return;
  const auto* quota = after.as<ResourceQuota>();
  const auto* range = after.as<LimitRange>();
  if ((quota != nullptr && (!quota->other_limits.empty() || std::ranges::any_of(quota->limits, is_extended) ||
                            has_attributes_scope(*quota))) ||
      (range != nullptr && !range->claim_items.empty()))
    by_namespace_[after.details->ns].insert(id);
}

void UnmodelledLimits::note(const Details& rule, std::string_view part) {
  history_.unmodelled.add(rule.title(),
                          fmt::format("its {} is not enforced, and may refuse what is created here", part));
}

// The devices of a claim also count against the extended resource that their class serves.
void UnmodelledLimits::note_device_limits(const ResourceQuota& quota) {
  for (const ResourceQuota::Limit& limit : quota.limits) {
    if (is_extended(limit) && served_by_classes_.contains(limit.resource))
      note(quota, "limit on claims' devices under " + limit.name);
  }
}

void UnmodelledLimits::note_creation(const std::string& ns, std::string_view kind_name) {
  const auto rules = by_namespace_.find(ns);
  if (rules == by_namespace_.end()) return;
  for (const KindSpec& kind : decoder_.kinds()) {
    if (qualified_kind(kind.api_version, kind.name) != kind_name) continue;
    for (const ObjectId id : rules->second) {
      const auto* quota = store_[id].as<ResourceQuota>();
      if (quota == nullptr) continue;
      for (const std::string& limit : quota->other_limits) {
        if (counts_kind(limit, kind)) note(*quota, "limit on " + limit);
      }
      if (kind.name == "ResourceClaim") note_device_limits(*quota);
    }
  }
}

void UnmodelledLimits::note_creation(const Record& created) {
  const auto rules = by_namespace_.find(created.details->ns);
  if (rules == by_namespace_.end()) return;
  const std::string& kind = created.details->kind;
  note_creation(rules->first, kind);
  if (kind == "StatefulSet" || kind == "DaemonSet") note_creation(rules->first, "ControllerRevision");
  const auto* claim = created.as<ClaimFacts>();
  if (claim == nullptr) return;
  for (const ObjectId id : rules->second) {
    const auto* quota = store_[id].as<ResourceQuota>();
    const auto* range = store_[id].as<LimitRange>();
    if (quota != nullptr && has_attributes_scope(*quota)) note(*quota, "scope VolumeAttributesClass");
    if (range != nullptr && std::ranges::any_of(range->claim_items, [&](const LimitRange::Item& item) {
          return is_out_of_bounds(item, *claim);
        }))
      note(*range, "limit on the size of claims");
  }
}

}  // namespace berth::simulation
