#include "simulation/outcome.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <tuple>

#include "framework/cluster/room.h"
#include "framework/support/input_error.h"

namespace berth::simulation {
namespace {

constexpr std::array<std::string_view, 7> kPoolLabels = {"karpenter.sh/nodepool",
                                                         "eks.amazonaws.com/nodegroup",
                                                         "cloud.google.com/gke-nodepool",
                                                         "kubernetes.azure.com/agentpool",
                                                         "nodepool",
                                                         "pool",
                                                         "node.kubernetes.io/instance-type"};

// Lower for a reason that says more about what to change.
int rank_of(const std::string& reason) {
  const auto has_any = [&](std::initializer_list<const char*> parts) {
    return std::ranges::any_of(parts, [&](const char* part) { return reason.find(part) != std::string::npos; });
  };
  if (has_any({"untolerated taint", "were unschedulable", "match Pod's node affinity", "didn't satisfy plugin",
               "match the requested node name", "outside every unit", "missing required label"}))
    return 3;
  if (has_any({"Insufficient ", "Too many pods"})) return 2;
  return has_any({"at its cap"}) ? 0 : 1;
}

// Adds up by workload. Pods of one shape have one workload, so its name is worked out once.
class WorkloadRows {
 public:
  explicit WorkloadRows(const Store& store) : store_(store) {}

  Outcome::WorkloadRow& named(const std::string& workload) {
    const bool is_bare = workload.starts_with("Pod/");
    return rows_[is_bare ? workload.substr(0, workload.rfind('/')) + "/*" : workload];
  }
  Outcome::WorkloadRow& of(const Pod& pod) {
    if (pod.shape.get() != last_shape_) last_row_ = &named(workload_title(store_, pod));
    last_shape_ = pod.shape.get();
    return *last_row_;
  }
  std::vector<Outcome::WorkloadRow> take() {
    std::vector<Outcome::WorkloadRow> rows;
    rows.reserve(rows_.size());
    for (auto& [name, row] : rows_) rows.emplace_back(std::move(row)).workload = name;
    return rows;
  }

 private:
  const Store& store_;
  std::map<std::string, Outcome::WorkloadRow> rows_;
  const PodShape* last_shape_ = nullptr;
  Outcome::WorkloadRow* last_row_ = nullptr;
};

std::vector<Outcome::WorkloadRow> rows_by_workload(const World& world, const Outcome& outcome) {
  const Store& store = world.store();
  WorkloadRows rows(store);
  for (ObjectId id = 0; id < store.size(); ++id) {
    const Pod* pod = store[id].pod();
    if (is_active(pod)) ++(is_pending(store[id]) ? rows.of(*pod).pending : rows.of(*pod).bound);
  }
  for (const Outcome::Placed& each : outcome.placements) ++rows.of(*each.pod).placed;
  for (const History::Removal& each : world.history().removals)
    ++(each.cause == RemovalCause::kController ? rows.of(*each.pod).deleted : rows.of(*each.pod).displaced);
  for (const History::Refusal& each : outcome.not_created) rows.named(each.workload).not_created += each.pods;
  return rows.take();
}

bool has_label(const Cluster& cluster, std::string_view key) {
  return std::ranges::any_of(cluster.slots(),
                             [&](const NodeInfo& info) { return info.node && info.labels().contains(key); });
}

std::string choose_pool_label(const Cluster& cluster, const std::string& wanted) {
  if (!wanted.empty() && !has_label(cluster, wanted))
    throw InputError("--pool-label " + wanted + ": no node has this label");
  const auto* known = std::ranges::find_if(kPoolLabels, [&](std::string_view key) { return has_label(cluster, key); });
  return !wanted.empty() ? wanted : known != kPoolLabels.end() ? std::string(*known) : "";
}

// Counts devices and other room that is in no node's allocatable.
void add_stocks(Cluster& cluster, std::span<const NodeId> nodes, Resources& requested, Resources& allocatable) {
  const Room& room = cluster.index<Room>();
  for (const std::string& resource : room.resources()) {
    const Stock stock = room.stock(nodes, resource);
    requested.set(resource, stock.used);
    allocatable.set(resource, stock.capacity);
  }
}

std::vector<Outcome::Pool> pools_of(const World& world, Cluster& cluster, const std::string& label) {
  std::map<std::string_view, std::vector<NodeId>> nodes_up;
  std::map<std::string_view, Outcome::Pool> pools;
  cluster.for_each_node([&](const NodeInfo& info) {
    const std::string* value = info.labels().find(label);
    const std::string_view name = value != nullptr ? std::string_view(*value) : "";
    Outcome::Pool& pool = pools[name];
    ++pool.nodes;
    // In a settled world a node that is down is tainted.
    if (!info.node->taints.empty() && !outage_of(world.store().get("Node", "", info.name())).empty()) {
      ++pool.nodes_down;
      return;
    }
    pool.nodes_in_use +=
        std::ranges::all_of(info.pods, [](const Pod* pod) { return belongs_to_its_node(*pod); }) ? 0 : 1;
    nodes_up[name].push_back(info.id);
    pool.requested += info.requested;
    pool.allocatable += info.node->allocatable;
  });
  std::vector<Outcome::Pool> list;
  list.reserve(pools.size());
  for (auto& [name, pool] : pools) {
    add_stocks(cluster, nodes_up[name], pool.requested, pool.allocatable);
    list.emplace_back(std::move(pool)).name = name;
  }
  return list;
}

// A real OrderedReady set would not have created the pods after one that is pending.
void note_ordered_sets(const World& world, std::vector<History::Remark>& notices) {
  ObjectIds noted;
  for (const ObjectId pod : world.index().pending_pods()) {
    const ObjectId owner = world.store()[pod].owner;
    const auto* set = world.store()[owner].as<Workload>();
    if (set == nullptr || set->type != Workload::Type::kStatefulSet || !set->is_ordered) continue;
    const ObjectIds& pods = world.index().owned_by(owner).pods;
    const auto is_made = [&](ObjectId each) { return !facts_of(world.store()[each]).is_stored; };
    if (noted.insert(owner).second && std::any_of(pods.upper_bound(pod), pods.end(), is_made)) {
      notices.emplace_back(set->title(), "its pods start in order, so a real cluster creates none after " +
                                             world.store()[pod].pod()->name + " until that one runs");
    }
  }
}

void add_outages(const World& world, std::span<const History::Outage> outages, Troubles& troubles) {
  PendingSet lost;
  for (const History::Loss& each : troubles.lost) lost.insert(each.pod->uid);
  ObjectIds seen;
  for (const auto& [workload, pod] : outages) {
    if (!seen.insert(workload).second) continue;
    const Outage& added = troubles.outages.emplace_back(
        Outage{workload_title(world.store(), *pod), world.index().ready_pods_of(workload) != 0});
    if (!added.recovers && !lost.contains(pod->uid))
      troubles.lost.push_back({pod, "was the last ready pod of " + added.workload + ", and none comes back"});
  }
}

}  // namespace

PendingSet pending_in_input(const World& world) {
  PendingSet uids;
  for (const ObjectId id : world.index().pending_pods()) {
    const Record& record = world.store()[id];
    if (facts_of(record).is_stored || record.pod()->pending) uids.insert(record.pod()->uid);
  }
  return uids;
}

PendingSet pending_now(const World& world) {
  PendingSet uids;
  for (const ObjectId id : world.index().pending_pods()) uids.insert(world.store()[id].pod()->uid);
  return uids;
}

std::vector<Outcome::Pending> pending_pods_of(World& world, const PendingSet& baseline) {
  std::vector<Outcome::Pending> pending;
  for (const ObjectId id : world.index().pending_pods()) {
    const PodPtr& pod = std::get<PodPtr>(world.store()[id].object);
    pending.push_back(
        {pod, workload_title(world.store(), *pod), world.driver().message_for(pod), !baseline.contains(pod->uid)});
  }
  return pending;
}

std::int64_t Troubles::pods_not_created() const {
  std::int64_t pods = 0;
  for (const History::Refusal& each : not_created) pods += each.pods;
  return pods;
}

Troubles troubles_in(const World& world, const History::Checkpoint& since) {
  const History& history = world.history();
  Troubles troubles;
  std::ranges::copy_if(std::span(history.removals).subspan(since.removals), std::back_inserter(troubles.preempted),
                       [](const History::Removal& each) { return each.cause == RemovalCause::kPreemption; });
  std::ranges::copy(std::span(history.losses).subspan(since.losses), std::back_inserter(troubles.lost));
  std::ranges::copy(std::span(history.blocked).subspan(since.blocked), std::back_inserter(troubles.blocked));
  std::ranges::copy(std::span(history.delays).subspan(since.delays), std::back_inserter(troubles.delayed));
  add_outages(world, std::span(history.outages).subspan(since.outages), troubles);
  for (const auto& [id, refusal] : history.refusals) troubles.not_created.push_back(refusal);
  for (const auto& [id, rollout] : history.rollouts) troubles.stuck.push_back(rollout);
  return troubles;
}

Outcome outcome_of(World& world, const PendingSet& baseline, const std::string& pool_label) {
  const History& history = world.history();
  const auto& stand_ins = world.driver().stand_ins();
  Outcome outcome{troubles_in(world)};
  for (const auto& [id, placed] : history.placements) {
    const Record& record = world.store()[id];
    if (!is_active(record.pod()) || record.is_stranded || record.pod()->uid != placed->uid) continue;
    Outcome::Placed& added = outcome.placements.emplace_back(Outcome::Placed{std::get<PodPtr>(record.object)});
    for (const auto& stand_in : stand_ins) stand_in->describe_placement(*added.pod, added.members);
  }
  outcome.pending = pending_pods_of(world, baseline);
  outcome.workloads = rows_by_workload(world, outcome);
  Cluster& cluster = world.driver().scheduler().handle().cluster();
  outcome.pool_label = choose_pool_label(cluster, pool_label);
  outcome.pools = pools_of(world, cluster, outcome.pool_label);
  for (const auto& stand_in : stand_ins)
    std::ranges::move(stand_in->result_sections(), std::back_inserter(outcome.sections));
  outcome.unmodelled = history.unmodelled.all();
  std::ranges::sort(outcome.unmodelled);
  outcome.notices = history.notices.all();
  note_ordered_sets(world, outcome.notices);
  return outcome;
}

std::vector<std::pair<std::string, std::int64_t>> reasons_in(const std::string& message) {
  constexpr std::string_view kLead = " nodes are available: ";
  const std::size_t lead = message.find(kLead);
  if (!message.starts_with("0/") || lead == std::string::npos) return {{message, 0}};
  std::string list = message.substr(lead + kLead.size(), message.find(". ", lead) - lead - kLead.size());
  if (list.ends_with('.')) list.pop_back();
  std::vector<std::pair<std::string, std::int64_t>> reasons;
  for (const absl::string_view item : absl::StrSplit(list, ", ")) {
    const std::size_t space = item.find(' ');
    if (std::int64_t nodes = 0; space != absl::string_view::npos && absl::SimpleAtoi(item.substr(0, space), &nodes)) {
      reasons.emplace_back(item.substr(space + 1), nodes);
    } else if (reasons.empty()) {
      reasons.emplace_back(item, 0);
    } else {
      reasons.back().first += ", " + std::string(item);
    }
  }
  std::ranges::stable_sort(reasons, {}, [](const auto& each) { return std::tuple(rank_of(each.first), -each.second); });
  return reasons;
}

bool is_worth_a_column(std::string_view resource, bool is_requested) {
  const auto has = [&](std::string_view part) { return resource.find(part) != std::string_view::npos; };
  return has("/") && (is_requested || has("gpu") || has("deviceclass."));
}

std::vector<NodeLoad> node_loads(World& world) {
  const Store& store = world.store();
  std::vector<NodeLoad> loads;
  for (const ObjectId id : world.index().nodes())
    loads.push_back(
        {id, std::get<NodePtr>(store[id].object), {}, store[id].node()->allocatable, !outage_of(store[id]).empty()});
  for (ObjectId id = 0; id < store.size(); ++id) {
    const Pod* pod = store[id].pod();
    if (!is_active(pod) || pod->node_name.empty()) continue;
    const ObjectId node = store.find("Node", "", pod->node_name);
    const auto load = std::ranges::lower_bound(loads, node, {}, &NodeLoad::id);
    if (load != loads.end() && load->id == node) load->requested += pod->requests();
  }
  Cluster& cluster = world.driver().scheduler().handle().cluster();
  for (NodeLoad& load : loads) {
    if (const NodeInfo* info = cluster.find_node(load.node->name))
      add_stocks(cluster, {&info->id, 1}, load.requested, load.allocatable);
  }
  return loads;
}

}  // namespace berth::simulation
