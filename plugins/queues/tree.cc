#include "plugins/queues/tree.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace berth::queues {
namespace {

std::int64_t sum_up_to_limit(std::int64_t some, std::int64_t more) {
  return more > kNoLimit - some ? kNoLimit : some + more;
}

// Catches "gpu", and ResourceQuota's "requests.cpu". The API server lets no pod ask for those.
bool may_be_asked_for(std::string_view resource) {
  if (resource.starts_with("requests.") || resource.starts_with("limits.") || resource.starts_with("count/"))
    return false;
  return resource == kCpu || resource == kMemory || resource == kPods || resource == kEphemeralStorage ||
         resource.starts_with("hugepages-") || resource.starts_with("attachable-volumes-") ||
         resource.find('/') != std::string_view::npos;
}

void obstruct(Tree::Queue& queue, std::string reason, const std::string& fault) {
  queue.obstacle = "queue " + queue.name + ' ' + fault;
  queue.problems.push_back({std::move(reason), queue.obstacle});
}

}  // namespace

std::string Dimension::pool() const { return absl::StrJoin(nodes, ",", absl::PairFormatter("=")); }

std::string Dimension::describe(std::int64_t amount) const { return format_amount(resource, amount) + ' ' + title(); }

bool Dimension::includes(const Labels& node_labels) const {
  return std::ranges::all_of(nodes, [&](const Labels::Entry& label) {
    const std::string* value = node_labels.find(label.first);
    return value != nullptr && *value == label.second;
  });
}

std::int64_t amount_in(const Charge& charge, DimensionId dimension) {
  for (const auto& [each, amount] : charge) {
    if (each == dimension) return amount;
  }
  return 0;
}

Charge sum_of(Charge some, const Charge& more) {
  for (const auto& [dimension, amount] : more) {
    auto* at = std::ranges::lower_bound(some, dimension, {}, &Charge::value_type::first);
    if (at == some.end() || at->first != dimension) at = some.insert(at, {dimension, 0});
    at->second += amount;
  }
  return some;
}

Tree::Tree(const std::vector<Ptr<QueueObject>>& objects, std::set<std::string> resources) {
  list_dimensions(objects, std::move(resources));
  add("", nullptr);
  add("", nullptr);
  for (const Ptr<QueueObject>& object : objects) {
    const bool is_new = by_name_.try_emplace(object->key(), queues_.size()).second;
    Queue& queue = add(object->key(), object);
    if (!is_new) {
      obstruct(queue, "NameTaken", "is ignored, because one of Berth's own has that name");
    } else if (!object->unreadable.empty()) {
      obstruct(queue, "Unreadable", "cannot be read: " + object->unreadable);
    } else {
      read_quotas(queue);
      if (const std::string& state = object->spec.state; !state.empty() && state != "Open")
        queue.obstacle = "queue " + queue.name + " is not open";
    }
    for (const std::string& note : object->spec.unhonoured) queue.problems.push_back({kFieldNotHonoured, note});
  }
  link();
  for (std::size_t i = top_down_.size(); i-- > 1;) {
    for (DimensionId each = 0; each < dimensions_.size(); ++each) reconcile_amounts(queues_[top_down_[i]], each);
  }
  for (std::size_t i = 1; i < top_down_.size(); ++i) inherit(queues_[top_down_[i]]);
}

void Tree::list_dimensions(const std::vector<Ptr<QueueObject>>& objects, std::set<std::string> resources) {
  std::vector<Dimension> of_pools;
  for (const Ptr<QueueObject>& object : objects) {
    for (const Quota& quota : object->spec.quotas) {
      for (const Amounts* amounts : {&quota.guaranteed, &quota.never_lent, &quota.limit}) {
        for (const auto& named : *amounts) {
          resources.insert(named.first);
          const auto is_same = [&](const Dimension& each) {
            return each.resource == named.first && each.nodes == quota.nodes;
          };
          if (!quota.nodes.empty() && std::ranges::none_of(of_pools, is_same))
            of_pools.push_back({named.first, quota.nodes});
        }
      }
    }
  }
  for (const std::string& resource : resources) dimensions_.push_back({resource});
  dimensions_.insert(dimensions_.end(), of_pools.begin(), of_pools.end());
  for (Dimension& each : dimensions_) each.everywhere = std::distance(resources.begin(), resources.find(each.resource));
}

Tree::Queue& Tree::add(std::string name, Ptr<QueueObject> object) {
  Queue& queue = queues_.emplace_back(Queue{std::move(name), std::move(object)});
  queue.leaf = queues_.size() - 1;
  queue.guaranteed = queue.never_lent = std::vector<std::int64_t>(dimensions_.size());
  queue.limit.resize(dimensions_.size(), kNoLimit);
  return queue;
}

void Tree::read_quotas(Queue& queue) const {
  for (const Quota& quota : queue.object->spec.quotas) {
    for (DimensionId id = 0; id < dimensions_.size(); ++id) {
      if (dimensions_[id].nodes != quota.nodes) continue;
      const std::string& resource = dimensions_[id].resource;
      bool is_named = false;
      const auto read = [&](const Amounts& amounts, std::vector<std::int64_t>& into) {
        const auto found = amounts.find(resource);
        if (found == amounts.end()) return;
        into[id] = found->second;
        is_named = true;
      };
      read(quota.guaranteed, queue.guaranteed);
      read(quota.never_lent, queue.never_lent);
      read(quota.limit, queue.limit);
      if (is_named && !may_be_asked_for(resource))
        queue.problems.push_back({"UnknownResource", "no pod can ask for " + resource +
                                                         ": name it as pods do, such as cpu or nvidia.com/gpu"});
    }
  }
}

// A queue that has no way to the root is put right under it. Its pods wait, since its ancestors' limits are unknown.
void Tree::link() {
  const auto stated = static_cast<QueueId>(queues_.size());
  for (QueueId id = kOutside + 1; id < stated; ++id) {
    Queue& queue = queues_[id];
    const std::string& parent = queue.object->spec.parent;
    if (parent.empty() || find(queue.name) != id) continue;
    queue.parent = find(parent);
    if (queue.parent == kRoot) obstruct(queue, "ParentMissing", "has the parent " + parent + ", which does not exist");
  }
  for (QueueId id = kOutside + 1; id < stated; ++id) {
    std::vector<QueueId> path = {id};
    while (path.back() != kRoot && queues_[path.back()].parent != id && path.size() <= stated)
      path.push_back(queues_[path.back()].parent);
    if (queues_[path.back()].parent != id) continue;
    for (const QueueId member : path) {
      queues_[member].parent = kRoot;
      obstruct(queues_[member], "ParentCycle", "is its own ancestor");
    }
  }
  for (QueueId id = kOutside; id < stated; ++id) queues_[queues_[id].parent].children.push_back(id);
  for (QueueId id = kOutside + 1; id < stated; ++id) {
    if (queues_[id].children.empty()) continue;
    add(queues_[id].name, nullptr).parent = id;
    queues_[id].leaf = queues_[id].children.emplace_back(queues_.size() - 1);
  }
  top_down_ = {kRoot};
  for (std::size_t i = 0; i < top_down_.size(); ++i) {
    const std::vector<QueueId>& children = queues_[top_down_[i]].children;
    top_down_.insert(top_down_.end(), children.begin(), children.end());
  }
}

// The queue's children have been reconciled.
void Tree::reconcile_amounts(Queue& queue, DimensionId dimension) {
  Dimension& what = dimensions_[dimension];
  std::int64_t& guaranteed = queue.guaranteed[dimension];
  const auto complain = [&](const std::string& message) { queue.problems.push_back({"Contradictory", message}); };
  if (guaranteed != 0 && queue.never_lent[dimension] > guaranteed)
    complain(fmt::format("it never lends {}, which is more than it is guaranteed",
                         what.describe(queue.never_lent[dimension])));
  std::int64_t to_children = 0;
  for (const QueueId child : queue.children)
    to_children = sum_up_to_limit(to_children, queues_[child].guaranteed[dimension]);
  if (guaranteed == 0) guaranteed = to_children;
  guaranteed = std::max(guaranteed, queue.never_lent[dimension]);
  if (guaranteed > queue.limit[dimension]) {
    complain(fmt::format("its guarantee of {} is cut to its limit", what.describe(guaranteed)));
    guaranteed = queue.limit[dimension];
  } else if (to_children > guaranteed) {
    complain(fmt::format("its children's guarantees add up to {}, and are scaled down to its own",
                         what.describe(to_children)));
  }
  if (!queue.children.empty())
    queues_[queue.leaf].guaranteed[dimension] = std::max<std::int64_t>(0, guaranteed - to_children);
  what.is_guaranteed |= guaranteed > 0;
  what.has_never_lent |= queue.never_lent[dimension] > 0;
  has_never_lent_ |= what.has_never_lent;
}

void Tree::inherit(Queue& queue) {
  const Queue& parent = queues_[queue.parent];
  queue.depth = parent.depth + 1;
  queue.is_limited = parent.is_limited || std::ranges::min(queue.limit) != kNoLimit;
  has_limits_ |= queue.is_limited;
  queue.min_runtime = queue.object ? queue.object->spec.min_runtime.value_or(parent.min_runtime) : parent.min_runtime;
  if (queue.obstacle.empty()) queue.obstacle = parent.obstacle;
  // What is guaranteed in a pool is also a part of the whole, where other queues have guarantees of that.
  // Pools that are told apart by the same labels share no node, so theirs add up.
  std::map<std::pair<DimensionId, std::vector<std::string_view>>, std::int64_t> sums;
  for (DimensionId id = 0; id < dimensions_.size(); ++id) {
    const DimensionId whole = dimensions_[id].everywhere;
    if (id == whole || !dimensions_[whole].is_guaranteed) continue;
    std::vector<std::string_view> keys;
    for (const Labels::Entry& label : dimensions_[id].nodes) keys.emplace_back(label.first);
    std::int64_t& sum = sums[{whole, keys}];
    sum = sum_up_to_limit(sum, queue.guaranteed[id]);
    queue.guaranteed[whole] = std::max(queue.guaranteed[whole], std::min(sum, queue.limit[whole]));
  }
}

QueueId Tree::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : kRoot;
}

bool Tree::is_within(QueueId id, QueueId ancestor) const {
  while (queues_[id].depth > queues_[ancestor].depth) id = queues_[id].parent;
  return id == ancestor;
}

std::pair<QueueId, QueueId> Tree::sides_of(QueueId some, QueueId other) const {
  while (queues_[some].parent != queues_[other].parent) {
    QueueId& deeper = queues_[some].depth >= queues_[other].depth ? some : other;
    deeper = queues_[deeper].parent;
  }
  return {some, other};
}

bool Tree::counts(std::string_view resource) const {
  return std::ranges::any_of(dimensions_, [&](const Dimension& each) { return each.resource == resource; });
}

}  // namespace berth::queues
