#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "kube/files/limits.h"

namespace berth {

// The bytes of a file, or of standard input for "-". Throws InputError.
class FileText {
 public:
  explicit FileText(const std::string& path, std::size_t most_bytes = kMaxFileBytes);

  [[nodiscard]] std::string_view view() const { return {bytes_.get(), size_}; }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  std::string name_;
  std::unique_ptr<char, void (*)(void*)> bytes_{nullptr, std::free};  // realloc grows a large block without a copy.
  std::size_t size_ = 0;
};

inline std::string read_small_file(const std::string& path) {
  return std::string(FileText(path, kMaxObjectBytes).view());
}

}  // namespace berth
