#pragma once

#include <memory>
#include <string>
#include <vector>

#include "actors/shard_set.h"
#include "cli/commands.h"
#include "cli/progress.h"
#include "simulation/outcome.h"

namespace berth {

// A world made from the files or the cluster that the flags name, with the threads that scan its nodes.
class Simulation {
 public:
  // Reads the input and creates the workloads' pods. Throws InputError. The result is never destroyed, since taking a
  // million actors and pods apart would take longer than scheduling them: run_app ends the process without that.
  static Simulation& load(const WorldFlags& flags, const Registry& registry);

  // Makes the edits that the flags ask for, settling after each kind of them. Call it on the settled world.
  void edit();
  [[nodiscard]] bool has_edits() const;
  [[nodiscard]] bool has_empty_input() const { return has_empty_input_; }
  // Whether something was applied that may make pods, and is not in the result.
  [[nodiscard]] bool has_unjudged_edits() const { return has_unjudged_edits_; }
  [[nodiscard]] simulation::World& world() { return *world_; }
  // Shows how far a question has got, in place of the count of pods.
  [[nodiscard]] std::function<void(std::size_t)> progress_of(std::string doing, std::string things);
  void end_progress() { progress_.reset(); }

 private:
  Simulation(const WorldFlags& flags, const Registry& registry);
  simulation::Input read_input(const Registry& registry, SchedulerConfig& config, Time now);

  WorldFlags flags_;
  std::unique_ptr<Progress> progress_ = std::make_unique<Progress>();
  bool has_empty_input_ = false;
  bool has_unjudged_edits_ = false;
  bool shows_placements_ = true;
  std::vector<simulation::Edit> applied_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<ShardSet> shards_;
  std::unique_ptr<simulation::World> world_;
};

}  // namespace berth
