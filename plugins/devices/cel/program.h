#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "plugins/devices/cel/expression.h"
#include "plugins/devices/cel/value.h"

// An evaluator for the part of the Common Expression Language that device selectors use. It knows nothing of devices
// or scheduling, and checks types as it runs, because the API server has checked stored expressions already.
namespace berth::cel {

// Kubernetes has the same three limits.
inline constexpr std::size_t kMaxSourceBytes = 10240;
inline constexpr std::size_t kMaxDepth = 250;
inline constexpr std::uint64_t kMaxCost = 1'000'000;
// For compiling all of one expression's constant patterns.
inline constexpr std::uint64_t kMaxPatternCost = 3'000'000;

// An expression, compiled once. It is immutable, so any thread may evaluate it.
class Program {
 public:
  struct Result {
    Value value;             // May be an error.
    std::uint64_t cost = 0;  // At most kMaxCost, and above any lower limit that cut the evaluation short.
  };

  // Never throws. If the source is malformed, too large or uses what Berth does not support, refusal() says so.
  Program(std::string_view source, const Variable& variable);

  // Empty if the program can run. Otherwise the line, the column and the cause, which names what is not supported.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }
  [[nodiscard]] const Expression& root() const { return root_; }
  // The work that the constructor did, in the units of an evaluation.
  [[nodiscard]] std::uint64_t compile_cost() const { return compile_cost_; }
  // A refused program gives its refusal as an error.
  [[nodiscard]] Result evaluate(const Value& variable, std::uint64_t max_cost = kMaxCost) const;

 private:
  Expression root_;
  std::string refusal_;
  std::uint64_t compile_cost_ = 0;
};

}  // namespace berth::cel
