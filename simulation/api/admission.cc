#include "simulation/api/admission.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "framework/support/input_error.h"

namespace berth::simulation {
namespace {

// True if the change concerns a T.
template <class T>
bool track_by_name(std::map<std::string, Ptr<T>>& by_name, const Record& before, const Record& after) {
  if (before.as<T>() != nullptr) by_name.erase(before.details->name);
  if (after.as<T>() != nullptr) by_name[after.details->name] = std::static_pointer_cast<const T>(after.details);
  return before.as<T>() != nullptr || after.as<T>() != nullptr;
}

const Millis* find_quantity(const Quantities& quantities, const std::string& resource) {
  const auto found = quantities.find(resource);
  return found != quantities.end() ? &found->second : nullptr;
}

std::string check_bounds(const LimitRange::Item& item, const Quantities& requests, const Quantities& limits) {
  const char* subject = item.is_for_pods ? "pod" : "container";
  for (const auto& [resource, least] : item.min) {
    const Millis* request = find_quantity(requests, resource);
    if (request == nullptr || *request < least)
      return fmt::format("a {} must request at least {} of {}", subject, quantity_text(resource, least), resource);
  }
  for (const auto& [resource, most] : item.max) {
    const Millis* limit = find_quantity(limits, resource);
    const Millis* request = find_quantity(requests, resource);
    if (limit == nullptr || *limit > most || (request != nullptr && *request > most))
      return fmt::format("a {} must be limited to at most {} of {}", subject, quantity_text(resource, most), resource);
  }
  for (const auto& [resource, ratio] : item.max_ratio) {
    const Millis* limit = find_quantity(limits, resource);
    const Millis* request = find_quantity(requests, resource);
    if (limit == nullptr || request == nullptr || *request == 0 || *limit * 1000 > ratio * *request)
      return fmt::format("a {}'s limit of {} must be at most {} times its request", subject, resource,
                         static_cast<double>(ratio) / 1000);
  }
  return "";
}

std::string check_limit_range(const LimitRange::Item& item, const PodFacts& facts) {
  if (item.is_for_pods)
    return check_bounds(item, facts.total(&ContainerResources::requests), facts.total(&ContainerResources::limits));
  for (const ContainerResources& container : facts.containers) {
    for (const auto& [resource, limit] : item.default_limits) {
      if (container.limits.at(resource) == limit && container.requests.at(resource) > limit)
        return fmt::format("a request of {} exceeds the default limit of {}", resource, quantity_text(resource, limit));
    }
    if (std::string fault = check_bounds(item, container.requests, container.limits); !fault.empty()) return fault;
  }
  return "";
}

bool is_default_storage_class(const Record& record) {
  if (!record.exists() || record.details->kind != "StorageClass") return false;
  const Labels& annotations = std::get<AnyObject>(record.object).meta().annotations;
  const std::string* mark = annotations.find("storageclass.kubernetes.io/is-default-class");
  if (mark == nullptr) mark = annotations.find("storageclass.beta.kubernetes.io/is-default-class");
  return mark != nullptr && *mark == "true";
}

Toleration toleration_for(const ExtendedRequest& request) {
  return {request.resource, "", true, TaintEffect::kNoSchedule};
}

bool has_toleration_for(const PodShape& shape, const ExtendedRequest& request) {
  return std::ranges::count(shape.tolerations, toleration_for(request)) != 0;
}

// Whether the first pod of a workload tolerates a resource that its template only requests.
bool shows_added_toleration(const Store& store, const Workload& workload, const ObjectIds& pods) {
  const PodTemplate& pattern = workload.input_template();
  if (pods.empty() || !pattern.facts->runtime_class.empty()) return false;
  return std::ranges::any_of(pattern.pod.shape->extended_requests, [&](const ExtendedRequest& request) {
    return has_toleration_for(*store[*pods.begin()].pod()->shape, request) &&
           !has_toleration_for(*pattern.pod.shape, request);
  });
}

bool is_of_gke_eks_or_aks(const Node& node) {
  return node.labels.contains("cloud.google.com/gke-nodepool") || node.labels.contains("eks.amazonaws.com/nodegroup") ||
         node.labels.contains("kubernetes.azure.com/agentpool");
}

}  // namespace

void Admission::detect_plugins(const Store& store, const StoreIndex& index) {
  tolerates_extended_resources_ =
      std::ranges::any_of(index.workloads(),
                          [&](ObjectId id) {
                            return shows_added_toleration(store, *store[id].as<Workload>(), index.owned_by(id).pods);
                          }) ||
      std::ranges::any_of(index.nodes(), [&](ObjectId id) { return is_of_gke_eks_or_aks(*store[id].node()); });
}

void Admission::on_change(ObjectId id, const Record& before, const Record& after) {
  if (const Pod* pod = after.pod()) {
    const PodFacts& facts = facts_of(after);
    if (!before.exists() && facts.is_stored && facts.states_priority && !facts.priority_class.empty())
      priorities_seen_.try_emplace(facts.priority_class, Priority{pod->priority(), pod->shape->never_preempts});
    return;
  }
  if (before.pod() != nullptr || after.node() != nullptr) return;
  if (track_by_name(priority_classes_, before, after)) {
    admitted_.clear();
    default_priority_ = nullptr;
    for (const auto& [name, each] : priority_classes_) {
      if (each->is_default && (default_priority_ == nullptr || each->value < default_priority_->value))
        default_priority_ = each.get();
    }
  }
  if (track_by_name(runtime_classes_, before, after)) admitted_.clear();
  if (const auto* range = (after.exists() ? after : before).as<LimitRange>()) {
    track_by_name(limit_ranges_[range->ns], before, after);
    admitted_.clear();
  }
  default_storage_classes_.erase(id);
  if (is_default_storage_class(after))
    default_storage_classes_[id] = {std::get<AnyObject>(after.object).meta().created, after.details->name};
}

// Of several defaults the newest wins.
std::string Admission::default_storage_class() const {
  std::pair<Time, std::string> newest;
  for (const auto& [id, each] : default_storage_classes_) newest = std::max(newest, each);
  return newest.second;
}

Admission::Admitted Admission::admit(const ShapePtr& shape, const Ptr<PodFacts>& facts) {
  const bool needs_priority =
      !facts->states_priority && (!facts->priority_class.empty() || default_priority_ != nullptr);
  const bool needs_rest = !facts->is_stored && (!facts->runtime_class.empty() || limit_ranges_.contains(shape->ns));
  const bool needs_tolerations =
      tolerates_extended_resources_ && !facts->is_stored && !shape->extended_requests.empty();
  if (!needs_priority && !needs_rest && !needs_tolerations) return {shape, facts, facts->fault};
  if (needs_rest && !facts->runtime_class.empty() && runtime_classes_.empty()) {
    history_.unmodelled.add("RuntimeClass/" + facts->runtime_class,
                            "it is not in the input, so new pods lack its node selector, tolerations and overhead");
  }
  if (const auto known = admitted_.find({shape, facts}); known != admitted_.end()) return known->second;
  PodShape new_shape = *shape;
  Admitted admitted{nullptr, facts};
  if (needs_priority) give_priority(*facts, new_shape);
  for (const ExtendedRequest& request : shape->extended_requests) {
    if (needs_tolerations && !has_toleration_for(new_shape, request))
      new_shape.tolerations.push_back(toleration_for(request));
  }
  if (needs_rest) {
    auto new_facts = std::make_shared<PodFacts>(*facts);
    admitted.refusal = apply_limit_ranges(*new_facts, shape->ns);
    if (admitted.refusal.empty()) admitted.refusal = apply_runtime_class(*new_facts, new_shape);
    // The shape's own demand also covers a resize that is under way, so it stays unless admission has added something.
    if (Demand demand = new_facts->demand(); demand != facts->demand()) new_shape.demand = std::move(demand);
    admitted.facts = std::move(new_facts);
  }
  if (!facts->fault.empty()) admitted.refusal = facts->fault;
  admitted.shape = shapes_.intern(std::move(new_shape));
  return admitted_[{shape, facts}] = std::move(admitted);
}

void Admission::give_priority(const PodFacts& facts, PodShape& shape) const {
  const auto named = priority_classes_.find(facts.priority_class);
  const PriorityClass* known = facts.priority_class.empty()       ? default_priority_
                               : named != priority_classes_.end() ? named->second.get()
                                                                  : nullptr;
  if (known == nullptr && !priorities_seen_.contains(facts.priority_class)) {
    throw InputError("priorityClassName: the files have no PriorityClass \"" + facts.priority_class +
                     "\"; add the output of `kubectl get priorityclasses -o yaml`");
  }
  const Priority priority =
      known != nullptr ? Priority{known->value, known->never_preempts} : priorities_seen_.at(facts.priority_class);
  shape.priority = priority.value;
  shape.never_preempts |= priority.never_preempts;
}

std::string Admission::apply_runtime_class(PodFacts& facts, PodShape& shape) const {
  if (facts.runtime_class.empty() || runtime_classes_.empty()) return "";
  const auto found = runtime_classes_.find(facts.runtime_class);
  if (found == runtime_classes_.end()) return "there is no RuntimeClass " + facts.runtime_class;
  const RuntimeClass& runtime = *found->second;
  if (!facts.overhead.empty() && facts.overhead != runtime.overhead)
    return "the pod's overhead differs from that of RuntimeClass " + runtime.name;
  facts.overhead = runtime.overhead;
  for (const auto& [key, value] : runtime.node_selector) {
    if (const std::string* own = shape.node_selector.find(key); own != nullptr && *own != value)
      return fmt::format("the node selector {}={} conflicts with that of RuntimeClass {}", key, *own, runtime.name);
    shape.node_selector.set(key, value);
  }
  for (const Toleration& toleration : runtime.tolerations) {
    if (std::ranges::count(shape.tolerations, toleration) == 0) shape.tolerations.push_back(toleration);
    facts.tolerations.emplace_back(toleration, false);
  }
  return "";
}

std::string Admission::apply_limit_ranges(PodFacts& facts, const std::string& ns) const {
  const auto ranges = limit_ranges_.find(ns);
  if (ranges == limit_ranges_.end()) return "";
  for (const auto& [name, range] : ranges->second) {
    for (const LimitRange::Item& item : range->items) {
      if (item.is_for_pods) continue;
      for (ContainerResources& container : facts.containers) {
        container.limits.insert(item.default_limits.begin(), item.default_limits.end());
        container.requests.insert(item.default_requests.begin(), item.default_requests.end());
      }
    }
  }
  for (const auto& [name, range] : ranges->second) {
    for (const LimitRange::Item& item : range->items) {
      if (const std::string fault = check_limit_range(item, facts); !fault.empty())
        return fmt::format("LimitRange {}: {}", name, fault);
    }
  }
  return "";
}

}  // namespace berth::simulation
