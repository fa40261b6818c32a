#include "kube/client/rotating_file.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "framework/support/input_error.h"
#include "kube/files/file_text.h"

namespace berth {

RotatingFile::RotatingFile(std::string path)
    : path_(std::move(path)), content_(std::make_shared<const std::string>(read_small_file(path_))) {}

std::shared_ptr<const std::string> RotatingFile::content() {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (now < read_at_ + std::chrono::seconds(1)) return content_;
  read_at_ = now;
  try {
    if (std::string text = read_small_file(path_); !text.empty() && text != *content_) {
      content_ = std::make_shared<const std::string>(std::move(text));
      spdlog::info("{} has changed, and was read again", path_);
    }
  } catch (const InputError& error) {
    spdlog::debug("keeping the last content: {}", error.what());
  }
  return content_;
}

}  // namespace berth
