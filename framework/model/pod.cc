#include "framework/model/pod.h"

#include <charconv>

namespace berth {
namespace {

// Kubernetes compares only numbers in their plainest form: no plus sign and no leading zero.
std::optional<std::int64_t> plain_integer(const std::string& text) {
  std::int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::to_string(number) == text ? std::optional(number) : std::nullopt;
}

}  // namespace

bool Toleration::accepts_number(const std::string& taint_value) const {
  const std::optional<std::int64_t> limit = plain_integer(value);
  const std::optional<std::int64_t> number = plain_integer(taint_value);
  return limit && number && (comparison == Comparison::kGreater ? *number > *limit : *number < *limit);
}

}  // namespace berth
