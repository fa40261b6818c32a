#pragma once

#include <functional>

namespace CLI {
class App;
}

namespace berth {

class Registry;

// Runs a command whose flags have been parsed, and returns the exit status. An InputError becomes status 2 and any
// other exception status 1.
using Command = std::function<int()>;

// Each declares its flags on `app`, which is the subcommand. `registry` outlives the command.
Command add_run_command(CLI::App& app, const Registry& registry);
Command add_shard_command(CLI::App& app, const Registry& registry);
Command add_simulate_command(CLI::App& app, const Registry& registry);
Command add_explain_command(CLI::App& app, const Registry& registry);
Command add_ledger_command(CLI::App& app, const Registry& registry);

}  // namespace berth
