#include "cli/simulate/simulation.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "cli/inputs.h"
#include "kube/client/http_extender.h"
#include "kube/client/list_objects.h"
#include "simulation/selection.h"

namespace berth {
namespace {

std::vector<simulation::ObjectId> nodes_selected_by(const simulation::World& world, const std::string& flag,
                                                    const std::vector<std::string>& selectors) {
  simulation::ObjectIds nodes;
  for (const std::string& selector : selectors) {
    for (const simulation::ObjectId node : select_nodes(world, flag, selector)) nodes.insert(node);
  }
  return {nodes.begin(), nodes.end()};
}

}  // namespace

Simulation& Simulation::load(const WorldFlags& flags, const Registry& registry) {
  static Simulation* kept = nullptr;
  kept = new Simulation(flags, registry);
  return *kept;
}

Simulation::Simulation(const WorldFlags& flags, const Registry& registry) : flags_(flags) {
  simulation::World::Options options{.scheduler = options_for_questions(flags.config, registry),
                                     .start = std::chrono::system_clock::now()};
  SchedulerOptions& scheduler = options.scheduler;
  scheduler.seed = flags.seed;
  scheduler.take_all_pods = true;
  // An extender that binds would bind in its own, real cluster.
  for (ExtenderConfig& extender : scheduler.config.extenders) extender.bind_verb.clear();
  scheduler.extenders = make_extenders(scheduler.config.extenders);
  simulation::Input input = read_input(registry, scheduler.config, options.start);
  has_empty_input_ = input.is_empty;
  has_unjudged_edits_ = input.has_unjudged_edits;
  applied_ = std::move(input.applied);

  const ShardFlags& sharding = flags.sharding;
  runtime_ =
      std::make_unique<Runtime>(sharding.shards, sharding.peers.empty() ? std::nullopt : std::optional(sharding.tls));
  shards_ = std::make_unique<ShardSet>(*runtime_, registry, sharding.shards, sharding.peers);
  options.shards = shards_.get();
  options.on_progress = [this](std::size_t pods) {
    if (progress_ && shows_placements_) progress_->show("Scheduling", pods, "pods placed");
  };
  world_ = std::make_unique<simulation::World>(registry, std::move(options), std::move(input));
  log_warnings(world_->driver().scheduler());
}

simulation::Input Simulation::read_input(const Registry& registry, SchedulerConfig& config, Time now) {
  std::optional<Connection> connection;
  if (flags_.files.empty() || !flags_.kubeconfig.empty() || !flags_.context.empty()) {
    connection = connect_to(flags_.kubeconfig, flags_.context, flags_.release, config);
  } else {
    config.release = release_for_files(flags_.release);
  }
  const Schema schema = schema_for(registry, config);
  simulation::Loader loader(schema, now,
                            [this](std::size_t objects) { progress_->show("Loading", objects, "objects"); });
  if (const std::string& ns = flags_.ns.empty() && connection ? connection->ns : flags_.ns; !ns.empty())
    loader.apply_in_namespace(ns);
  for (const std::string& path : flags_.workload_kinds) loader.add_workload_kinds(path);
  for (const std::string& path : flags_.apply) loader.apply_path(path);
  std::vector<std::string> forbidden;
  if (connection) {
    forbidden = list_objects(
        *connection, simulation::simulated_kinds(schema),
        [&](const KindSpec& kind, simdjson::dom::element object) { loader.add_stored(object, kind, "cluster"); });
  }
  for (const std::string& path : flags_.files) loader.add_path(path);
  simulation::Input input = loader.finish();
  progress_ = std::make_unique<Progress>();
  log_remarks(input, config.release);
  for (std::string& kind : forbidden)
    input.unmodelled.emplace_back(std::move(kind), "this account may not list the kind, so none is taken to exist");
  return input;
}

bool Simulation::has_edits() const {
  return !flags_.apply.empty() || !flags_.fail_nodes.empty() || !flags_.drain.empty();
}

void Simulation::edit() {
  if (!flags_.apply.empty()) {
    world_->apply(std::exchange(applied_, {}));
    world_->settle();
  }
  const std::vector<simulation::ObjectId> failed = nodes_selected_by(*world_, "--fail-nodes", flags_.fail_nodes);
  const std::vector<simulation::ObjectId> drained = nodes_selected_by(*world_, "--drain", flags_.drain);
  for (const simulation::ObjectId node : failed) world_->fail_node(node);
  if (!failed.empty()) world_->settle();
  if (flags_.max_surge + flags_.max_unavailable != 0) {
    world_->drain_in_steps(drained, flags_.max_surge, flags_.max_unavailable);
  } else if (!drained.empty()) {
    world_->drain(drained);
  }
}

std::function<void(std::size_t)> Simulation::progress_of(std::string doing, std::string things) {
  shows_placements_ = false;
  return [this, doing = std::move(doing), things = std::move(things)](std::size_t done) {
    if (progress_) progress_->show(doing, done, things);
  };
}

}  // namespace berth
