#include "cli/app.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <variant>

#include "cli/flags.h"
#include "cli/logging.h"
#include "framework/support/input_error.h"

namespace berth {

int run_app(int argc, char** argv, const Registry& registry) {
  std::signal(SIGPIPE, SIG_IGN);
  set_up_logging(0, false);
  Invocation invocation;
  int status = 0;
  try {
    invocation = parse_flags(argc, argv, registry);
    status = std::visit([&](const auto& flags) { return execute(flags, registry); }, invocation);
    // A reader such as `head` has left because it has enough.
    if (!std::cout.flush() && errno != EPIPE) throw std::runtime_error("cannot write to standard output");
  } catch (const InputError& error) {
    spdlog::error("{}", error.what());
    status = 2;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    status = 1;
  }
  // A simulation is never taken apart, and its threads must not see OpenSSL's or the logger's statics destroyed.
  if (std::holds_alternative<SimulateFlags>(invocation) || std::holds_alternative<CapacityFlags>(invocation)) {
    std::fflush(nullptr);
    std::quick_exit(status);
  }
  return status;
}

}  // namespace berth
