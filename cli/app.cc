#include "cli/app.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <iostream>
#include <stdexcept>
#include <variant>

#include "cli/flags.h"
#include "cli/logging.h"
#include "framework/input_error.h"

namespace berth {

int run_app(int argc, char** argv, const Registry& registry) {
  std::signal(SIGPIPE, SIG_IGN);
  set_up_logging(0, false);
  try {
    const Invocation invocation = parse_flags(argc, argv);
    const int status = std::visit([&](const auto& flags) { return execute(flags, registry); }, invocation);
    // A reader such as `head` has left because it has enough.
    if (!std::cout.flush() && errno != EPIPE) throw std::runtime_error("cannot write to standard output");
    return status;
  } catch (const InputError& error) {
    spdlog::error("{}", error.what());
    return 2;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return 1;
  }
}

}  // namespace berth
