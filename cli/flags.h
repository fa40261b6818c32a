#pragma once

#include <variant>

#include "cli/commands.h"

namespace berth {

using Invocation = std::variant<NothingToDo, SimulateFlags, CapacityFlags, DumpFlags, ExplainFlags, ServeShardFlags,
                                LedgerFlags, RbacFlags, RunFlags>;

// Also sets up logging. Flags without a command are those of `run`, as on a kube-scheduler command line.
Invocation parse_flags(int argc, char** argv, const Registry& registry);

[[nodiscard]] const char* berth_version();

}  // namespace berth
