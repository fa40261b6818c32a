#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The quantities of counters and capacities, and what a request consumes of a capacity.
namespace berth::devices {

// Billionths of a unit. No amount is above 2^63 units, so sums do not overflow.
using Nanos = __int128;

struct Amount {
  Nanos nanos = 0;
  bool is_binary = false;  // It is written with Ki, Mi and so on where it can be.

  static std::optional<Amount> parse(std::string_view text);
  // In Kubernetes' canonical form.
  [[nodiscard]] std::string text() const;
  bool operator==(const Amount& other) const { return nanos == other.nanos; }
};

struct NamedAmount {
  std::string name;
  Amount amount;

  bool operator==(const NamedAmount&) const = default;
};
using Amounts = std::vector<NamedAmount>;

// Null if there is none. Names are compared as written.
const Amount* find_amount(const Amounts& amounts, std::string_view name);

// A capacity of a device, with its requestPolicy.
struct Capacity {
  struct Range {
    Amount min;
    std::optional<Amount> max;
    std::optional<Amount> step;
  };

  std::string name;
  Amount value;
  std::optional<Amount> default_amount;
  std::vector<Amount> valid_values;  // Ascending.
  std::optional<Range> valid_range;

  // What a request with these capacity.requests consumes. Nothing if the policy allows no amount that large.
  [[nodiscard]] std::optional<Amount> consumed_by(const Amounts& requests) const;
};
using Capacities = std::vector<Capacity>;  // In order of name.

}  // namespace berth::devices
