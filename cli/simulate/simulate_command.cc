#include <chrono>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "actors/engine.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/progress.h"
#include "cli/simulate/outcome.h"
#include "framework/support/input_error.h"
#include "kube/memory_cluster.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

struct Census {
  std::size_t nodes = 0;
  std::size_t placed_pods = 0;
  std::size_t pending_pods = 0;
};

Census census_of(const std::vector<Object>& objects) {
  Census census;
  for (const Object& object : objects) {
    if (const auto* pod = std::get_if<PodPtr>(&object))
      ++((*pod)->node_name.empty() ? census.pending_pods : census.placed_pods);
    if (std::holds_alternative<NodePtr>(object)) ++census.nodes;
  }
  return census;
}

struct Simulation {
  Simulation(const Registry& registry, const SimulateFlags& flags, EngineOptions options, std::vector<Object> objects)
      : runtime(options.shards, flags.sharding.peers.empty() ? std::nullopt : std::optional(flags.sharding.tls)),
        cluster(std::move(objects)),
        engine(runtime, registry, std::move(options), cluster) {}

  Runtime runtime;
  MemoryCluster cluster;
  std::optional<OutcomeRecorder> recorder;
  Engine engine;
};

}  // namespace

int execute(const SimulateFlags& flags, const Registry& registry) {
  EngineOptions options{options_from_config(flags.config), flags.sharding.shards, flags.sharding.peers};
  options.scheduler.config.release = release_for_files(flags.release);
  options.scheduler.seed = flags.seed;
  options.scheduler.take_all_pods = options.scheduler.simulation = true;
  std::ofstream page;
  if (!flags.html.empty()) page.open(flags.html, std::ios::app);
  if (!flags.html.empty() && !page) throw InputError(flags.html + ": " + std::strerror(errno));

  const Clock::time_point began = Clock::now();
  std::vector<Object> objects = load_files(flags.files, schema_for(registry, options.scheduler.config), options.start);
  const Clock::time_point loaded = Clock::now();
  const double cpu_when_loaded = cpu_seconds();
  const Census census = census_of(objects);
  // Never destroyed: taking a million actors and pods apart would take longer than scheduling them.
  static Simulation* simulation = nullptr;
  simulation = new Simulation(registry, flags, std::move(options), std::move(objects));
  Engine& engine = simulation->engine;
  engine.call([census](Scheduler& scheduler, Time /*now*/) {
    scheduler.expect(census.nodes, census.placed_pods, census.pending_pods);
    log_warnings(scheduler);
    simulation->recorder.emplace(scheduler);
  });
  engine.start();
  for (Progress progress; !engine.wait_until_settled(std::chrono::milliseconds(200));)
    progress.show("Scheduling", simulation->recorder->placed(), "pods placed");
  const Clock::time_point settled = Clock::now();
  const double cpu_when_settled = cpu_seconds();

  Outcome outcome;
  std::string html;
  engine.call([&](Scheduler& scheduler, Time now) {
    outcome = simulation->recorder->finish(now);
    if (!flags.html.empty()) html = outcome_page(outcome, scheduler.handle().cluster());
  });
  engine.stop();
  outcome.load_seconds = seconds_of(loaded - began);
  outcome.schedule_seconds = seconds_of(settled - loaded);
  outcome.schedule_cpu_seconds = cpu_when_settled - cpu_when_loaded;
  if (!flags.html.empty() && !(std::ofstream(flags.html) << html).flush())
    throw std::runtime_error(flags.html + ": " + std::strerror(errno));
  flags.json ? print_outcome_json(outcome, std::cout) : print_outcome(outcome, std::cout);
  return 0;
}

}  // namespace berth
