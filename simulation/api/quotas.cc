#include "simulation/api/quotas.h"

#include <fmt/core.h>

#include <algorithm>

#include "simulation/api/store_index.h"

namespace berth::simulation {
namespace {

using Measure = ResourceQuota::Limit::Measure;

bool has_cross_namespace_affinity(const PodShape& shape) {
  const auto crosses = [&](const PodAffinityTerm& term) {
    return !term.namespace_selector.absent || term.namespaces != std::vector{shape.ns};
  };
  return std::ranges::any_of(
      std::initializer_list<const PodAffinity*>{&shape.affinity, &shape.anti_affinity}, [&](const PodAffinity* each) {
        return std::ranges::any_of(each->required, crosses) || std::ranges::any_of(each->preferred, crosses);
      });
}

bool is_in_scope(const Requirement& scope, const Pod& pod, const PodFacts& facts) {
  if (scope.key == "Terminating") return facts.has_deadline;
  if (scope.key == "NotTerminating") return !facts.has_deadline;
  if (scope.key == "BestEffort") return facts.is_best_effort();
  if (scope.key == "NotBestEffort") return !facts.is_best_effort();
  if (scope.key == "PriorityClass")
    return scope.accepts(facts.priority_class.empty() ? nullptr : &facts.priority_class);
  return scope.key == "CrossNamespacePodAffinity" && has_cross_namespace_affinity(*pod.shape);
}

bool is_covered(const ResourceQuota& quota, const Record& record) {
  return std::ranges::all_of(quota.scopes, [&](const Requirement& scope) {
    return record.pod() != nullptr && is_in_scope(scope, *record.pod(), facts_of(record));
  });
}

std::int64_t amount_used(const ResourceQuota::Limit& limit, const Record& record) {
  if (const auto* claim = record.as<ClaimFacts>()) {
    if (!limit.storage_class.empty() && limit.storage_class != claim->storage_class) return 0;
    return limit.measure == Measure::kClaims ? 1 : limit.measure == Measure::kClaimBytes ? claim->bytes : 0;
  }
  if (limit.measure == Measure::kRequests) return record.pod()->requests().get(limit.resource);
  if (limit.measure != Measure::kLimits) return 0;
  const PodFacts& facts = facts_of(record);
  const Millis amount = facts.total(&ContainerResources::limits)[limit.resource];
  const auto overhead = facts.overhead.find(limit.resource);
  return to_amount(limit.resource, amount + (amount != 0 && overhead != facts.overhead.end() ? overhead->second : 0));
}

// A quota on processors or memory requires every container to state them.
bool lacks_amount(const ResourceQuota::Limit& limit, const PodFacts& facts) {
  if (limit.resource != kCpu && limit.resource != kMemory) return false;
  if (!facts.pod_level.requests.empty() || !facts.pod_level.limits.empty()) return false;
  return std::ranges::any_of(facts.containers, [&](const ContainerResources& container) {
    return !(limit.measure == Measure::kLimits ? container.limits : container.requests).contains(limit.resource);
  });
}

}  // namespace

void Quotas::on_change(ObjectId /*id*/, const Record& before, const Record& after) {
  const Record& either = after.exists() ? after : before;
  if (const auto* quota = either.as<ResourceQuota>()) {
    Namespace& quotas = by_namespace_[quota->ns];
    quotas.erase(quota->name);
    if (after.exists()) quotas[quota->name].quota = std::static_pointer_cast<const ResourceQuota>(after.details);
    is_stale_ = true;
  }
  if (by_namespace_.empty() || is_stale_) return;
  count(before, -1);
  count(after, 1);
}

Quotas::Namespace* Quotas::quotas_over(const Record& record) {
  const Pod* pod = record.pod();
  if (record.is_draft || (pod != nullptr ? !is_active(pod) : record.as<ClaimFacts>() == nullptr)) return nullptr;
  const auto found = by_namespace_.find(pod != nullptr ? pod->ns() : record.details->ns);
  return found != by_namespace_.end() ? &found->second : nullptr;
}

void Quotas::count(const Record& record, std::int64_t sign) {
  Namespace* quotas = quotas_over(record);
  if (quotas == nullptr) return;
  for (auto& [name, usage] : *quotas) {
    if (!is_covered(*usage.quota, record)) continue;
    // The sums wrap, as those of Resources do, so that subtracting undoes adding.
    for (std::size_t i = 0; i < usage.used.size(); ++i)
      __builtin_add_overflow(usage.used[i], sign * amount_used(usage.quota->limits[i], record), &usage.used[i]);
  }
}

void Quotas::recount() {
  for (auto& [ns, quotas] : by_namespace_) {
    for (auto& [name, usage] : quotas) usage.used.assign(usage.quota->limits.size(), 0);
  }
  for (ObjectId id = 0; id < store_.size(); ++id) count(store_[id], 1);
  is_stale_ = false;
}

std::string Quotas::refusal_of(const Record& created) {
  const Namespace* quotas = quotas_over(created);
  if (quotas == nullptr) return "";
  if (is_stale_) recount();
  for (const auto& [name, usage] : *quotas) {
    if (!is_covered(*usage.quota, created)) continue;
    for (std::size_t i = 0; i < usage.used.size(); ++i) {
      const ResourceQuota::Limit& limit = usage.quota->limits[i];
      if (created.pod() != nullptr && lacks_amount(limit, facts_of(created)))
        return fmt::format("failed quota: {}: must specify {}", name, limit.name);
      const std::int64_t wanted = amount_used(limit, created);
      if (wanted == 0 || Millis{usage.used[i]} + wanted <= limit.hard) continue;
      return fmt::format("exceeded quota: {0}, requested: {1}={2}, used: {1}={3}, limited: {1}={4}", name, limit.name,
                         format_amount(limit.resource, wanted), format_amount(limit.resource, usage.used[i]),
                         format_amount(limit.resource, limit.hard));
    }
  }
  return "";
}

}  // namespace berth::simulation
