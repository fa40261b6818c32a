#include "cli/logging.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <utility>

#include "framework/json/json_text.h"
#include "framework/model/time.h"

namespace berth {
namespace {

class LineFormatter final : public spdlog::formatter {
 public:
  explicit LineFormatter(bool json) : json_(json) {}

  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& out) override {
    const std::string_view text(message.payload.data(), message.payload.size());
    const std::string time = format_micro_time(message.time);
    const auto name = spdlog::level::to_string_view(message.level);
    const std::string_view level(name.data(), name.size());
    out.append(json_ ? json_text({{"ts", time}, {"level", level}, {"msg", text}}) + '\n'
                     : fmt::format("{}Z {}: {}\n", time.substr(0, 23), level, printable(text)));
  }

  [[nodiscard]] std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<LineFormatter>(json_);
  }

 private:
  bool json_;
};

}  // namespace

std::string printable(std::string_view text) {
  std::string out;
  for (const char letter : text) absl::ascii_iscntrl(letter) ? out += absl::CEscape({&letter, 1}) : out += letter;
  return out;
}

void set_up_logging(int verbosity, bool json) {
  auto logger = std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_formatter(std::make_unique<LineFormatter>(json));
  logger->set_level(verbosity >= 2 ? spdlog::level::debug : spdlog::level::info);
  spdlog::set_default_logger(std::move(logger));
}

}  // namespace berth
