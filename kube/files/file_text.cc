#include "kube/files/file_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "framework/support/input_error.h"

namespace berth {

FileText::FileText(const std::string& path, std::size_t most_bytes) : name_(path == "-" ? "standard input" : path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"),
                                                               std::fclose);
  std::FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) throw InputError(name_ + ": " + std::strerror(errno));
  std::error_code unknown;
  const std::uintmax_t stated = std::filesystem::file_size(path, unknown);
  for (std::size_t room = unknown ? 1U << 16U : stated + 1; std::feof(file) == 0;
       room = std::min(2 * room, most_bytes + 1)) {
    if (size_ > most_bytes || room > most_bytes + 1)
      throw InputError(fmt::format("{}: larger than the limit of {} MiB", name_, most_bytes >> 20U));
    char* grown = static_cast<char*>(std::realloc(bytes_.get(), room));
    if (grown == nullptr) throw InputError(name_ + ": too large for the memory available");
    std::ignore = bytes_.release();
    bytes_.reset(grown);
    size_ += std::fread(grown + size_, 1, room - size_, file);
    if (std::ferror(file) != 0) throw InputError(name_ + ": " + std::strerror(errno));
  }
}

}  // namespace berth
