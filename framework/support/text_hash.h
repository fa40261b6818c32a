#pragma once

#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

#include <cstddef>
#include <string_view>

namespace berth {

// Lets a table with std::string keys be searched with a std::string_view, which Debian's Abseil does not take for its
// own. Values differ from one process to the next.
struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const {
    return absl::HashOf(absl::string_view(text.data(), text.size()));
  }
};

}  // namespace berth
