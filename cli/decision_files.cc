#include "cli/decision_files.h"

#include <nlohmann/json.hpp>
#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/rotating_file_sink.h>

#include <fstream>

#include "framework/json/json_text.h"

namespace berth {
namespace {

using RotatingFiles = spdlog::sinks::rotating_file_sink_st;

constexpr std::size_t kDecisionFiles = 4;
constexpr std::size_t kDecisionFileBytes = 16U << 20U;
constexpr std::size_t kUnwrittenBatches = 256;
constexpr std::size_t kMostAboutOnePod = 100;

std::string newest_file_in(const std::string& data_dir) { return data_dir + "/decisions.jsonl"; }

}  // namespace

DecisionFiles::DecisionFiles(const std::string& data_dir) {
  auto files = std::make_shared<RotatingFiles>(newest_file_in(data_dir), kDecisionFileBytes, kDecisionFiles - 1);
  thread_ = std::make_shared<spdlog::details::thread_pool>(kUnwrittenBatches, 1);
  logger_ = std::make_shared<spdlog::async_logger>("decisions", std::move(files), thread_,
                                                   spdlog::async_overflow_policy::overrun_oldest);
  logger_->set_formatter(std::make_unique<spdlog::pattern_formatter>("%v", spdlog::pattern_time_type::utc, ""));
  logger_->flush_on(spdlog::level::info);
  // A crash may have left half a line.
  append("\n");
}

void DecisionFiles::append(std::string_view lines) { logger_->log(spdlog::level::info, lines); }

std::vector<std::string> DecisionFiles::about(const std::string& pod, const std::string& data_dir) {
  const std::string member = "\"pod\":" + json_string(pod);
  std::vector<std::string> found;
  for (std::size_t age = 0; age < kDecisionFiles; ++age) {
    std::ifstream file(RotatingFiles::calc_filename(newest_file_in(data_dir), age));
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) {
      if (line.find(member) != std::string::npos && nlohmann::json::accept(line)) lines.push_back(line);
    }
    found.insert(found.end(), lines.rbegin(), lines.rend());
  }
  found.resize(std::min(found.size(), kMostAboutOnePod));
  return found;
}

}  // namespace berth
