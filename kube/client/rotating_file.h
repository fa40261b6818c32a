#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>

namespace berth {

// A small file that is replaced from time to time, such as a certificate in a mounted Secret. Thread-safe.
class RotatingFile {
 public:
  // Throws InputError if the file cannot be read now.
  explicit RotatingFile(std::string path);

  // The content as of at most a second ago. While the file is missing or empty, its last content stays in use.
  [[nodiscard]] std::shared_ptr<const std::string> content();

 private:
  std::string path_;
  std::mutex mutex_;
  std::shared_ptr<const std::string> content_;
  std::chrono::steady_clock::time_point read_at_ = std::chrono::steady_clock::now();
};

}  // namespace berth
