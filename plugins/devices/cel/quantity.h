#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace berth::cel {

// A Kubernetes quantity as selectors see it. Unlike a pod's requests, it is signed and exact to a billionth.
class Quantity {
 public:
  static constexpr std::size_t kMostBytes = 128;  // Longer text is no quantity.

  // "1.5Gi", "-250m", "2e9". Nothing for other text, and for amounts above 1e27.
  static std::optional<Quantity> parse(std::string_view text);
  static Quantity of(std::int64_t units);

  // The value that the API server hands back after it has stored this one: "1.5Gi" becomes "1536Mi".
  [[nodiscard]] Quantity canonical() const;
  // Nothing if the sum is above 1e27.
  [[nodiscard]] std::optional<Quantity> plus(const Quantity& other) const;
  [[nodiscard]] Quantity negated() const;
  [[nodiscard]] int compare(const Quantity& other) const;
  // Kubernetes converts only a quantity that was written as a whole number: "1000m" and "1.5Gi" give nothing.
  [[nodiscard]] std::optional<std::int64_t> as_integer() const;
  [[nodiscard]] double as_double() const;
  [[nodiscard]] __int128 nanos() const { return nanos_; }

 private:
  enum class Form : std::uint8_t { kWhole, kFraction, kTooLong };

  __int128 nanos_ = 0;
  Form form_ = Form::kWhole;
};

}  // namespace berth::cel
