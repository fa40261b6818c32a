#pragma once

#include <spdlog/async_logger.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

// The fact of ExplainPlugin::describe_choice that names what was preferred to the chosen node, and why it was not
// taken.
inline constexpr std::string_view kPassedOverFact = "passedOver";

// The decisions in a replica's folder: lines of JSON, in at most four files of 16 MiB, of which the oldest is dropped.
class DecisionFiles {
 public:
  // Throws if the files cannot be opened.
  explicit DecisionFiles(const std::string& data_dir);

  // Whole lines. It never waits for the disk: while that lags too far, the oldest unwritten lines are dropped.
  void append(std::string_view lines);
  // The latest lines about NAMESPACE/NAME, newest first. Safe beside a writer, also in another process.
  static std::vector<std::string> about(const std::string& pod, const std::string& data_dir);

 private:
  std::shared_ptr<spdlog::details::thread_pool> thread_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace berth
