#pragma once

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace berth {

// One number for each row of a shard. A shard has thousands of such columns, and their numbers are nearly always
// small, so a cell takes one byte until some number needs more.
class Cells {
 public:
  // True until a cell is first set to something other than 0.
  [[nodiscard]] bool empty() const { return narrow_.empty() && wide_.empty(); }

  // Calls visit(cells) with a pointer to the first cell, whose type depends on the width. Not for an empty column.
  template <class Visit>
  [[gnu::always_inline]] void read(Visit&& visit) const {
    wide_.empty() ? visit(narrow_.data()) : visit(wide_.data());
  }

  // `rows` is the shard's number of rows.
  void set(std::size_t row, std::int32_t value, std::size_t rows) {
    if (empty()) {
      if (value == 0) return;
      narrow_.resize(rows);
    }
    if (wide_.empty() && (value < 0 || value > std::numeric_limits<std::uint8_t>::max())) {
      const std::vector<std::uint8_t> narrow = std::exchange(narrow_, {});
      wide_.assign(narrow.begin(), narrow.end());
    }
    if (wide_.empty()) {
      narrow_[row] = static_cast<std::uint8_t>(value);
    } else {
      wide_[row] = value;
    }
  }

  // The new rows are 0.
  void grow(std::size_t rows) {
    if (!narrow_.empty()) narrow_.resize(rows);
    if (!wide_.empty()) wide_.resize(rows);
  }

 private:
  // At most one of these is in use.
  std::vector<std::uint8_t> narrow_;
  std::vector<std::int32_t> wide_;
};

}  // namespace berth
