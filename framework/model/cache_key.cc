#include "framework/model/cache_key.h"

namespace berth {

void CacheKey::add(std::string_view text) {
  add(static_cast<std::uint32_t>(text.size()));
  text_.append(text);
}

void CacheKey::add(const Labels& labels) {
  add(static_cast<std::uint32_t>(labels.size()));
  for (const auto& entry : labels) add(entry);
}

void CacheKey::add(const Requirement& requirement) { add_all(requirement.key, requirement.op, requirement.values); }
void CacheKey::add(const LabelSelector& selector) { add_all(selector.absent, selector.requirements); }
void CacheKey::add(const NodeSelectorTerm& term) { add_all(term.expressions, term.fields); }
void CacheKey::add(const NodeSelector& selector) { add(selector.terms); }
void CacheKey::add(const PreferredNodeTerm& term) { add_all(term.weight, term.term); }
void CacheKey::add(const HostPort& port) { add_all(port.ip, port.protocol, port.port); }

void CacheKey::add(const Toleration& toleration) {
  add_all(toleration.key, toleration.value, toleration.any_value, toleration.effect, toleration.comparison);
}

void CacheKey::add(const PodAffinityTerm& term) {
  add_all(term.selector, term.namespaces, term.namespace_selector, term.topology_key, term.weight);
}

void CacheKey::add(const SpreadConstraint& constraint) {
  add_all(constraint.topology_key, constraint.selector, constraint.max_skew, constraint.min_domains, constraint.hard,
          constraint.honor_node_affinity, constraint.honor_taints);
}

void CacheKey::add(const PodVolume& volume) {
  const DiskSource& disk = volume.disk;
  add_all(volume.type, volume.name, disk.type, disk.id, disk.driver, disk.pool, disk.monitors, disk.read_only);
}

void CacheKey::add(const Resources& resources) {
  add_all(resources.cpu_millis, resources.memory_bytes, resources.storage_bytes, resources.pods, resources.scalars);
}

void CacheKey::add(const PodShape& shape) {
  const Demand& demand = shape.demand;
  add_all(shape.ns, shape.labels, shape.controller.api_version, shape.controller.kind, shape.controller.name,
          shape.controller.uid, shape.scheduler_name, shape.priority, shape.never_preempts, shape.has_resource_claims);
  add_all(demand.requests, demand.padded_when_placed.cpu_millis, demand.padded_when_placed.memory_bytes,
          demand.padded_when_incoming.cpu_millis, demand.padded_when_incoming.memory_bytes);
  add_all(shape.extended_resources, shape.images, shape.container_count, shape.host_ports, shape.tolerations,
          shape.node_selector, shape.node_affinity.required, shape.node_affinity.preferred);
  add_all(shape.affinity.required, shape.affinity.preferred, shape.anti_affinity.required,
          shape.anti_affinity.preferred, shape.spread, shape.volumes, shape.fields);
  add_all(shape.volume_images, shape.required_features, shape.local_volumes, shape.unreadable);
  add(shape.extended_requests.size());
  for (const ExtendedRequest& each : shape.extended_requests)
    add_all(each.container, each.resource, each.amount, each.container_index, each.request_index, each.ends_early);
}

}  // namespace berth
