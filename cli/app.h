#pragma once

#include "framework/plugin/registry.h"

namespace berth {

// The whole `berth` program, with the given plugins. Returns the exit status: 0, 2 for bad usage or input, else 1.
// `simulate` ends the process itself, through std::quick_exit.
int run_app(int argc, char** argv, const Registry& registry);

}  // namespace berth
