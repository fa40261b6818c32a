#pragma once

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <string_view>

namespace berth {

// A line on standard error that is rewritten in place, if that is a terminal and the work takes long.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::cerr << "\r\033[K";
  }

  void show(std::string_view doing, std::size_t count, std::string_view things) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_ || !is_terminal_) return;
    next_ = now + std::chrono::milliseconds(100);
    shown_ = true;
    std::cerr << "\r\033[K" << doing << ": " << count << ' ' << things;
  }

 private:
  std::chrono::steady_clock::time_point next_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool shown_ = false;
};

}  // namespace berth
