#pragma once

namespace CLI {
class App;
}

namespace berth {

// Sends spdlog's default logger to standard error, one line for each message whatever its text holds, and declares
// -v and --logging-format on `app`. They take effect as they are parsed.
void add_logging_flags(CLI::App& app);

}  // namespace berth
