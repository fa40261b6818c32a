#include <fmt/core.h>

#include <iostream>
#include <optional>
#include <utility>

#include "cli/logging.h"
#include "cli/simulate/result.h"
#include "cli/simulate/result_json.h"
#include "cli/simulate/simulation.h"
#include "cli/table.h"
#include "framework/support/input_error.h"
#include "simulation/selection.h"

namespace berth {
namespace {

using simulation::Questions;

// Each question is asked of the same settled cluster.
struct Answers {
  std::optional<Questions::Fit> fit;
  // These two go with `fit` in a cluster that has queues.
  std::optional<ResultSection> queues;
  std::int64_t fits_with_evictions = 0;
  std::optional<Questions::Growth> growth;
  std::optional<Questions::Shrinkage> shrinkage;
  std::size_t pending = 0;
  simulation::Troubles troubles;
  std::vector<simulation::History::Remark> unmodelled;
  std::vector<simulation::History::Remark> notices;
};

std::optional<ResultSection> queues_of(simulation::World& world) {
  for (const auto& stand_in : world.driver().stand_ins()) {
    for (ResultSection& section : stand_in->result_sections()) {
      if (section.name == "queues") return std::move(section);
    }
  }
  return std::nullopt;
}

void print_answers_json(const Answers& answers, std::ostream& out) {
  JsonWriter writer(out);
  if (const auto& fit = answers.fit) {
    writer.add("workload", fit->workload);
    writer.add("fits", fit->fits);
    writer.add("limit", fit->limit);
  }
  if (answers.queues) {
    writer.add("fitsWithEvictions", answers.fits_with_evictions);
    writer.begin(answers.queues->name) << answers.queues->json;
  }
  if (const auto& growth = answers.growth) {
    writer.add("like", growth->model);
    writer.add("nodesToAdd", growth->nodes_to_add);
    add_pending(writer, "stillPending", growth->still_pending);
    JsonWriter after(writer.begin("afterAdding"));
    add_troubles(after, growth->troubles);
    after.add("pending", growth->still_pending.size());
  }
  if (const auto& shrinkage = answers.shrinkage) {
    writer.add_list("removable", shrinkage->removable);
    if (shrinkage->saved) writer.add("saved", *shrinkage->saved);
    writer.add_list("kept", shrinkage->kept, [](const simulation::History::Remark& each) {
      return JsonWriter::Json{{"node", each.first}, {"reason", each.second}};
    });
  }
  add_troubles(writer, answers.troubles);
  add_remarks(writer, "unmodelled", answers.unmodelled);
  add_remarks(writer, "notices", answers.notices);
  writer.add("pending", answers.pending);
}

void print_answers(const Answers& answers, bool is_wide, std::ostream& out) {
  print_troubles(answers.troubles, is_wide, out);
  print_remarks("NOT MODELLED", answers.unmodelled, is_wide, out);
  print_remarks("NOTICE", answers.notices, is_wide, out);
  if (answers.queues) print_section(*answers.queues, is_wide, out);
  if (const auto& fit = answers.fit) {
    out << printable(
               fmt::format("{} has room for {} without preemption.", fit->workload, counted(fit->fits, "more replica")))
        << "\nWhat stops the next: " << printable(fit->limit) << '\n';
    if (answers.queues && answers.fits_with_evictions > fit->fits)
      out << fmt::format("By its queue's share or its priority, it can evict pods and have {}.\n",
                         answers.fits_with_evictions);
  }
  if (const auto& growth = answers.growth) {
    print_pending(growth->still_pending, is_wide, out);
    out << fmt::format("Add {} like {} for the {}.", counted(growth->nodes_to_add, "node"), printable(growth->model),
                       counted(answers.pending, "pending pod"));
    if (!growth->still_pending.empty())
      out << fmt::format(" That leaves {} pending, which more such nodes do not help.", growth->still_pending.size());
    out << '\n';
    if (const std::string left = count_troubles(growth->troubles, true); !left.empty())
      out << "After adding: " << left << ".\n";
  }
  if (const auto& shrinkage = answers.shrinkage) {
    print_remarks("KEPT", shrinkage->kept, is_wide, out);
    if (!shrinkage->removable.empty()) out << "REMOVABLE\n";
    for (const std::string& node : shrinkage->removable) out << printable(node) << '\n';
    if (!shrinkage->removable.empty()) out << '\n';
    out << fmt::format("{} of {} can go together{}.\n", shrinkage->removable.size(),
                       counted(shrinkage->removable.size() + shrinkage->kept.size(), "node"),
                       shrinkage->saved ? fmt::format(", which saves {:g}", *shrinkage->saved) : "");
  }
  if (const std::string before = count_troubles(answers.troubles, true); !before.empty())
    out << "Before the question was asked: " << before << ".\n";
}

}  // namespace

int execute(const CapacityFlags& flags, const Registry& registry) {
  if (flags.fit.empty() && flags.add_like.empty() && !flags.removable)
    throw InputError("capacity needs a question: --fit KIND/NAME, --add-like NODE or --removable");
  Simulation& loaded = Simulation::load(flags.world, registry);
  simulation::World& world = loaded.world();
  world.settle();
  loaded.edit();
  Answers answers{.pending = world.index().pending_pods().size(),
                  .troubles = troubles_in(world),
                  .unmodelled = world.history().unmodelled.all(),
                  .notices = world.history().notices.all()};
  const auto ask = [&](const char* doing, const char* things, const auto& question) {
    Questions questions(world, loaded.progress_of(doing, things));
    question(questions);
    merge_remarks(answers.unmodelled, questions.unmodelled);
    merge_remarks(answers.notices, questions.notices);
  };
  if (!flags.fit.empty()) {
    const simulation::ObjectId workload = select_workload(world, "--fit", flags.fit, flags.world.ns);
    ask("Fitting", "replicas", [&](Questions& questions) { answers.fit = questions.fit(workload); });
    answers.queues = queues_of(world);
    if (answers.queues)
      ask("Fitting", "replicas",
          [&](Questions& questions) { answers.fits_with_evictions = questions.fit(workload, true).fits; });
  }
  if (!flags.add_like.empty()) {
    const simulation::ObjectId model = select_node(world, "--add-like", flags.add_like);
    ask("Adding nodes", "trials", [&](Questions& questions) { answers.growth = questions.add_like(model); });
  }
  if (flags.removable)
    ask("Draining", "nodes", [&](Questions& questions) { answers.shrinkage = questions.removable(); });
  loaded.end_progress();
  flags.world.output == "json" ? print_answers_json(answers, std::cout)
                               : print_answers(answers, flags.world.output == "wide", std::cout);
  return 0;
}

}  // namespace berth
