#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "plugins/devices/cel/value.h"

namespace re2 {
class RE2;
}

namespace berth::cel {

// A compiled regular expression, and what it costs to use.
class Pattern {
 public:
  // RE2's memory for a constant, which is compiled once, and for a pattern that is compiled at each call.
  static constexpr std::int64_t kConstantBytes = 3 << 20;
  static constexpr std::int64_t kComputedBytes = 256 << 10;

  // Charges `cost` whether it succeeds or not, and before the work as far as the text foretells it. Null, with the
  // cause in `error`, if the expression is invalid or too large. Throws Cost::Exceeded.
  static std::shared_ptr<const Pattern> compile(const std::string& expression, std::int64_t max_bytes, Cost& cost,
                                                std::string& error);
  Pattern(std::unique_ptr<const re2::RE2> compiled, std::uint64_t atoms);
  ~Pattern();

  // Charges for one search of a text of this length.
  [[nodiscard]] const re2::RE2& for_search(std::size_t bytes, Cost& cost) const;

 private:
  std::unique_ptr<const re2::RE2> compiled_;
  std::uint64_t atoms_;
};

}  // namespace berth::cel
