#include "plugins/devices/cel/program.h"

#include <algorithm>

#include "plugins/devices/cel/lexer.h"

namespace berth::cel {

Program::Program(std::string_view source, const Variable& variable) {
  try {
    if (source.size() > kMaxSourceBytes)
      throw SyntaxError{source.data(), "the expression is longer than " + std::to_string(kMaxSourceBytes) + " bytes"};
    compile_cost_ = 2 * source.size();
    root_ = parse(source, variable, compile_cost_);
  } catch (const SyntaxError& error) {
    const std::string_view before(source.data(), error.at);
    const std::size_t column = before.size() - before.rfind('\n');  // On the first line, npos counts as -1.
    refusal_ = "line " + std::to_string(1 + std::ranges::count(before, '\n')) + ", column " + std::to_string(column) +
               ": " + error.cause;
    root_.value = Value::error(refusal_);
  }
}

Program::Result Program::evaluate(const Value& variable, std::uint64_t max_cost) const {
  Cost cost(max_cost);
  std::vector<Value> variables = {variable};
  try {
    Value value = cel::evaluate(root_, variables, cost);
    return {std::move(value), cost.spent()};
  } catch (const Cost::Exceeded&) {
    return {Value::error("operation cancelled: actual cost limit exceeded"), std::min(cost.spent(), kMaxCost)};
  }
}

}  // namespace berth::cel
