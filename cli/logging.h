#pragma once

#include <string>
#include <string_view>

namespace berth {

// Sends spdlog's default logger to standard error, one line for each message whatever its text holds.
void set_up_logging(int verbosity, bool json);

// With control characters escaped, so that a name cannot forge a line or drive a terminal.
std::string printable(std::string_view text);

}  // namespace berth
