#include "simulation/world.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>
#include <utility>

namespace berth::simulation {
namespace {

// A plugin's timer may come back for ever, so time jumps only so often while no pod is placed or removed. Each jump is
// at least twice as long as the one before, and twenty of them cover a day.
constexpr int kJumpsWhilePodsWait = 20;
constexpr int kJumpsOtherwise = 3;
constexpr Duration kShortestJump = std::chrono::milliseconds(100);
// Turns in a row without a pod placed or removed. Only plugins that keep undoing each other's writes need more.
constexpr int kMaxTurnsWithoutProgress = 100'000;

// The name of the node that a CSINode or ResourceSlice describes, or nothing.
std::string node_described_by(const Record& record) {
  if (!record.exists() || record.details->json.empty()) return "";
  if (record.details->kind == "CSINode") return record.details->name;
  if (record.details->kind != "ResourceSlice") return "";
  simdjson::dom::parser parser;
  return Field(parse_json(parser, record.details->json))["spec"]["nodeName"].text();
}

// Kubernetes 1.36 has the feature off, as do the later patches of 1.35.
bool stateful_sets_have_max_unavailable(const World::Options& options) {
  return options.scheduler.config.release.at_least(37);
}

}  // namespace

World::Fork::Fork(World& world)
    : world_(world),
      store_(world.api_.store.checkpoint()),
      history_(world.api_.history.checkpoint()),
      driver_(world.driver_.checkpoint()) {}

World::Fork::~Fork() {
  if (is_kept_) {
    world_.api_.store.keep_changes();
    return;
  }
  world_.api_.store.roll_back(store_);
  world_.api_.history.roll_back(std::move(history_));
  world_.lifecycle_.forget_work();
  world_.controllers_.forget_work();
  world_.driver_.roll_back(driver_);
}

World::World(const Registry& registry, Options options, Input input)
    : options_(std::move(options)),
      api_(std::move(input.store), std::move(input.decoder), options_.start),
      first_made_(api_.store.size()),
      floors_(std::move(input.floors)),
      lifecycle_(api_),
      controllers_(api_, {options_.only_creates, options_.max_pods, stateful_sets_have_max_unavailable(options_)}),
      driver_(registry, options_.scheduler, options_.shards, api_) {
  for (StoreListener* listener : std::initializer_list<StoreListener*>{&lifecycle_, &controllers_, &driver_})
    api_.store.add_listener(listener);
  for (std::string& warning : input.warnings) api_.history.notices.add("", std::move(warning));
  for (std::string& notice : input.notices) api_.history.notices.add("", std::move(notice));
  for (auto& [object, reason] : input.unmodelled) api_.history.unmodelled.add(std::move(object), std::move(reason));
  api_.start(input.place_of);
  raise_to_floors(false);
  controllers_.take_stock();
  if (!options_.only_creates) lifecycle_.reconcile();
  controllers_.reconcile();
}

// The order is that of the files, in which a workload's pods stand in the workload's place.
std::vector<ObjectId> World::pods_in_order() const {
  const Store& store = api_.store;
  std::vector<ObjectId> pods;
  for (ObjectId id = 0; id < store.size(); ++id) {
    if (store[id].pod() != nullptr) pods.push_back(id);
  }
  const auto place_of = [&](ObjectId pod) {
    return pod < first_made_ ? pod : std::min(pod, top_workload(store, store[pod].owner));
  };
  const auto made = std::ranges::lower_bound(pods, first_made_);
  if (!std::ranges::is_sorted(made, pods.end(), {}, place_of)) std::ranges::stable_sort(made, pods.end(), {}, place_of);
  std::ranges::inplace_merge(pods, made, {}, place_of);
  return pods;
}

std::vector<Object> World::objects() const {
  std::vector<Object> objects;
  for (ObjectId id = 0; id < api_.store.size(); ++id) {
    const Record& record = api_.store[id];
    if (record.is_for_scheduler() && record.pod() == nullptr) objects.push_back(record.object);
  }
  for (const ObjectId pod : pods_in_order()) objects.push_back(api_.store[pod].object);
  return objects;
}

void World::run_controllers() {
  for (int round = 0; round < kMaxTurnsWithoutProgress; ++round) {
    const std::uint64_t version = api_.store.version();
    lifecycle_.reconcile();
    controllers_.reconcile();
    api_.budgets.update_statuses();
    driver_.run_stand_ins();
    if (api_.store.version() == version) return;
  }
}

// False if there is nothing more to wait for.
bool World::pass_time(Time next_due, int& idle_jumps) {
  if (next_due == kNever || idle_jumps >= (api_.index.pending_pods().empty() ? kJumpsOtherwise : kJumpsWhilePodsWait))
    return false;
  api_.now = std::max(next_due, api_.now + kShortestJump * (1 << idle_jumps++));
  return true;
}

void World::settle() {
  if (!std::exchange(has_started_, true)) driver_.start(pods_in_order());
  api_.reset_creation_counts();
  driver_.retry_withheld_pods();
  const auto progress = [&] { return api_.history.placements.size() + api_.history.removals.size(); };
  std::size_t progress_at_retry = progress();
  run_controllers();
  for (int idle_jumps = 0, idle_turns = 0; idle_turns < kMaxTurnsWithoutProgress; ++idle_turns) {
    const std::size_t progress_before = progress();
    const std::uint64_t version = api_.store.version();
    const SchedulerDriver::Turn turn = driver_.take_turn();
    run_controllers();
    if (progress() != progress_before) idle_jumps = idle_turns = 0;
    if (options_.on_progress) options_.on_progress(api_.history.placements.size());
    const bool is_busy = turn.has_written || api_.store.version() != version || turn.next_due <= api_.now;
    if (is_busy || pass_time(turn.next_due, idle_jumps)) continue;
    if (std::exchange(progress_at_retry, progress()) == progress() || !driver_.retry_withheld_pods()) return;
  }
  api_.history.unmodelled.add("", "the cluster does not settle: a plugin keeps writing");
}

void World::apply(const std::vector<Edit>& edits) {
  // Pods come last, as they would in an input, so that they meet the classes and limits of the same files.
  for (const bool is_pod : {false, true}) {
    for (const Edit& edit : edits) {
      if ((edit.record.pod() != nullptr) == is_pod) api_.apply(edit);
    }
  }
  raise_to_floors(true);
  controllers_.take_stock();
}

// Applied floors come first. An autoscaler leaves a workload without replicas alone.
void World::raise_to_floors(bool with_applied) {
  ObjectIds seen;
  for (const ReplicaFloor& floor : floors_) {
    const ObjectId id = api_.store.find(floor.kind, floor.ns, floor.name);
    const auto* workload = api_.store[id].as<Workload>();
    if (workload == nullptr || (floor.is_applied && !with_applied) || !seen.insert(id).second) continue;
    if (workload->replicas > 0 && workload->replicas < floor.replicas) scale(id, floor.replicas);
  }
}

void World::fail_node(ObjectId node) {
  api_.store.set(node, {api_.store[node].object, node_facts(NodeFacts::Readiness::kUnreachable)});
}

void World::set_unschedulable(ObjectId node, bool is_unschedulable) {
  api_.edit_node(node, [&](Node& edited) { edited.unschedulable = is_unschedulable; });
}

const std::vector<ObjectId>& World::objects_describing(ObjectId node) {
  if (node >= described_until_) {
    described_by_.clear();
    described_until_ = api_.store.size();
    for (ObjectId id = 0; id < described_until_; ++id) {
      if (std::string name = node_described_by(api_.store[id]); !name.empty()) described_by_[name].push_back(id);
    }
  }
  return described_by_[api_.store[node].node()->name];
}

ObjectId World::add_workload_like(ObjectId pod) {
  const Record& original = api_.store[pod];
  auto copies = std::make_shared<Workload>();
  copies->type = Workload::Type::kReplicaSet;
  copies->kind = "Pod";
  copies->ns = original.pod()->ns();
  copies->name = original.pod()->name;
  copies->pod_template =
      std::make_shared<PodTemplate>(PodTemplate{unscheduled_copy(*original.pod()), facts_for_copy(original)});
  const ObjectId id = api_.store.id_for("Copies of Pod", copies->ns, copies->name);
  api_.store.set(id, {.details = std::move(copies)});
  return id;
}

ObjectId World::add_node_like(ObjectId model, const std::string& name) {
  Store& store = api_.store;
  const Node& original = *store[model].node();
  auto node = std::make_shared<Node>(original);
  node->name = name;
  node->uid = made_up_uid("Node", name);
  node->unschedulable = true;
  node->images.clear();
  const std::string* hostname = original.labels.find(kHostnameLabel);
  for (const auto& [key, value] : original.labels) {
    if (value == original.name || (hostname != nullptr && value == *hostname)) node->labels.set(key, name);
  }
  // These taints tell of the model's condition, and not of its kind.
  std::erase_if(node->taints, [](const Taint& taint) {
    return taint.key.starts_with("node.kubernetes.io/") || taint.key == "ToBeDeletedByClusterAutoscaler" ||
           taint.key == "DeletionCandidateOfClusterAutoscaler" || taint.key == "karpenter.sh/disrupted";
  });
  for (const ObjectId id : objects_describing(model)) {
    const KindInfo& kind = *api_.decoder->schema().find(type_of(store[id].object));
    nlohmann::json copy = nlohmann::json::parse(store[id].details->json);
    copy["metadata"] = nlohmann::json::object();
    const bool is_slice = kind.name == "ResourceSlice";
    if (is_slice) {
      // A driver may have several pools on a node, and names devices within each.
      const std::string pool = name + '-' + copy.value(nlohmann::json::json_pointer("/spec/pool/name"), "");
      copy["spec"].merge_patch({{"nodeName", name}, {"pool", {{"name", pool}}}});
    }
    api_.write({.verb = ApiWrite::Verb::kCreate,
                .target = {kind.api_version, kind.resource, "", is_slice ? name + '-' + store[id].details->name : name},
                .body = copy.dump()})
        .IgnoreError();
  }
  const ObjectId id = store.id_for("Node", "", name);
  store.set(id, {NodePtr(std::move(node)), node_facts(NodeFacts::Readiness::kReady)});
  for (const ObjectId each : pods_on(original.name)) {
    const Pod* pod = store[each].pod();
    if (is_active(pod) && belongs_to_its_node(*pod) && store[store[each].owner].as<Workload>() == nullptr)
      api_.copy_pod_to(each, name);
  }
  return id;
}

void World::drain(const std::vector<ObjectId>& nodes) {
  std::vector<PodPtr> left;
  for (const ObjectId node : nodes) {
    set_unschedulable(node, true);
    for (const ObjectId id : pods_on(api_.store[node].node()->name)) {
      const PodPtr& pod = std::get<PodPtr>(api_.store[id].object);
      if (is_active(pod.get()) && !belongs_to_its_node(*pod)) left.push_back(pod);
    }
  }
  // A replacement that becomes ready gives its budget room for the next eviction.
  for (bool has_evicted = true; has_evicted;) {
    has_evicted = 0 != std::erase_if(left, [&](const PodPtr& pod) { return !absl::IsUnavailable(api_.evict(*pod)); });
    settle();
  }
  for (const PodPtr& pod : left) {
    const Pod* present = api_.store[api_.find_pod(*pod)].pod();
    if (const BudgetSpec* budget = present != nullptr ? api_.budgets.blocker_of(*present) : nullptr)
      api_.history.blocked.push_back({pod, budget->ns + '/' + budget->name});
  }
}

void World::drain_in_steps(const std::vector<ObjectId>& nodes, std::size_t surge, std::size_t unavailable) {
  History& history = api_.history;
  const auto name_of = [&](ObjectId node) { return api_.store[node].node()->name; };
  for (std::span rest(nodes); !rest.empty();) {
    const std::span step = rest.first(std::min(surge + unavailable, rest.size()));
    const std::span replaced = step.first(std::min(surge, step.size()));
    rest = rest.subspan(step.size());
    std::vector<ObjectId> opened;
    for (const ObjectId node : replaced)
      opened.push_back(add_node_like(node, api_.store.unused_name("Node", "", name_of(node) + "-new")));
    settle();
    for (const ObjectId node : std::exchange(opened, {})) set_unschedulable(node, false);
    std::ranges::copy_if(step.subspan(replaced.size()), std::back_inserter(opened),
                         [&](ObjectId node) { return !api_.store[node].node()->unschedulable; });
    const ObjectIds pending_before = api_.index.pending_pods();
    const std::size_t blocked_before = history.blocked.size();
    drain({step.begin(), step.end()});
    for (const ObjectId id : api_.index.pending_pods()) {
      const PodPtr& pod = std::get<PodPtr>(api_.store[id].object);
      if (!pending_before.contains(id) && !belongs_to_its_node(*pod))
        history.delays.push_back({pod, name_of(step.front()), driver_.message_for(pod)});
    }
    if (history.blocked.size() != blocked_before) {
      return history.notices.add("Node/" + history.blocked.back().pod->node_name,
                                 fmt::format("the drain stops here, with {} more nodes to go", rest.size()));
    }
    for (const ObjectId node : replaced) delete_node(node);
    for (const ObjectId node : opened) set_unschedulable(node, false);
    settle();
  }
}

}  // namespace berth::simulation
