#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "plugins/devices/cel/library.h"
#include "plugins/devices/cel/value.h"

namespace berth::cel {

// A node of a parsed expression, with its functions and variables already looked up.
struct Expression {
  enum class Op : std::uint8_t {
    kConstant,    // `value`
    kVariable,    // `slot`
    kIndex,       // operands[0][operands[1]]. `a.b` is `a["b"]`.
    kMaybeIndex,  // a[?b] and a.?b
    kHas,         // has(operands[0].field), with the field's name as operands[1]
    kCall,        // `overloads`
    kAnd,         // Any number of operands.
    kOr,
    kConditional,
    kOptionalOr,  // a.or(b)
    kOrValue,     // a.orValue(b)
    kList,
    kMap,  // Keys and values in turn.
    // The rest bind variables from `slot` on. operands[0] is what they take their values from.
    kBind,
    kOptMap,
    kOptFlatMap,
    kAll,
    kExists,
    kExistsOne,
    kFilter,
    kTransformList,  // Also map(). With three operands, the second is a filter.
    kTransformMap,
    kTransformMapEntry,
    kSortBy,
  };

  Op op = Op::kConstant;
  std::vector<Expression> operands;
  Value value;
  std::vector<const Overload*> overloads;
  std::shared_ptr<const Pattern> pattern;
  std::size_t slot = 0;
  std::size_t depth = 1;
  bool binds_two = false;    // An index or key, and a value.
  bool is_optional = false;  // An item of a list or map that is marked with `?`.
};

// The one free variable, and the fields that it has.
struct Variable {
  std::string_view name;
  std::vector<std::string_view> fields;
};

// Adds the work on constants and patterns to `cost`, also when it throws SyntaxError.
Expression parse(std::string_view source, const Variable& variable, std::uint64_t& cost);
// `variables` holds the free variable. Throws Cost::Exceeded.
Value evaluate(const Expression& expression, std::vector<Value>& variables, Cost& cost);

}  // namespace berth::cel
