#include <absl/container/inlined_vector.h>

#include <cmath>
#include <string>

#include "plugins/devices/cel/expression.h"

namespace berth::cel {
namespace {

struct Lookup {
  const Value* found = nullptr;  // Null if the container lacks the key.
  bool is_invalid = false;       // The key of a list is not a whole number.
};

Lookup look_up(const Value& container, const Value& key, Cost& cost) {
  if (container.is(Type::kMap)) {
    const Map& map = container.map();
    const Value* found = find_key(map, key, cost);
    return {found != nullptr || map.fallback.is(Type::kNull) ? found : &map.fallback};
  }
  if (!container.is(Type::kList)) return {};
  if (!key.is_number() || (key.is(Type::kDouble) && key.as_double() != std::floor(key.as_double())))
    return {.is_invalid = true};
  const double index = key.is(Type::kDouble) ? key.as_double() : static_cast<double>(key.as_int());
  const Value::List& items = container.list();
  return {index >= 0 && index < static_cast<double>(items.size()) ? &items[static_cast<std::size_t>(index)] : nullptr};
}

Value missing(const Value& container, const Value& key) {
  return Value::error((container.is(Type::kList) ? "index out of bounds: " : "no such key: ") +
                      (key.is(Type::kString) ? key.text().substr(0, 256) : to_text(key)));
}

// Folds the terms of `&&`, `||`, all() and exists(). One term of the deciding value settles the result even if
// another is an error; otherwise the first error does.
class Junction {
 public:
  explicit Junction(bool deciding) : deciding_(deciding), result_(Value::of_bool(!deciding)) {}

  // Returns whether the result is still open.
  bool add(const Value& term) {
    const bool decides = deciding_ ? term.is_true() : term.is_false();
    if (decides) result_ = term;
    if (!term.is(Type::kBool) && !result_.is_error()) result_ = term.is_error() ? term : no_overload();
    return !decides;
  }
  [[nodiscard]] const Value& result() const { return result_; }

 private:
  bool deciding_;
  Value result_;
};

Value as_condition(const Value& value) { return value.is(Type::kBool) || value.is_error() ? value : no_overload(); }

Value merged(const Value::List& maps, Cost& cost) {
  Map all;
  for (const Value& each : maps) {
    if (!each.is(Type::kMap)) return no_overload();
    for (const auto& [key, value] : each.map().entries) {
      cost.add(1);
      if (find_key(all, key, cost) != nullptr)
        return Value::error("insert failed: key " + to_text(key).substr(0, 256) + " already exists");
      all.entries.emplace_back(key, value);
    }
  }
  return Value::of_map(std::move(all));
}

class Evaluator {
 public:
  Evaluator(std::vector<Value>& variables, Cost& cost) : variables_(variables), cost_(cost) {}

  Value run(const Expression& e) {
    using enum Expression::Op;
    if (e.op == kConstant) return e.value;
    cost_.add(1);
    switch (e.op) {
      case kVariable:
        return variables_[e.slot];
      case kIndex:
      case kMaybeIndex:
      case kHas:
        return select(e);
      case kCall:
        return call(e);
      case kAnd:
      case kOr:
        return junction(e);
      case kConditional:
        return conditional(e);
      case kList:
      case kMap:
        return container(e);
      case kBind:
        set(e.slot, run(e.operands[0]));
        return run(e.operands[1]);
      case kOptionalOr:
      case kOrValue:
      case kOptMap:
      case kOptFlatMap:
        return on_optional(e);
      default:
        return comprehension(e);
    }
  }

 private:
  void set(std::size_t slot, Value value) {
    if (variables_.size() <= slot) variables_.resize(slot + 1);
    variables_[slot] = std::move(value);
  }

  // Once a chain of selections has an optional step, all later steps are optional too.
  Value select(const Expression& e) {
    Value from = run(e.operands[0]);
    if (from.is_error()) return from;
    const bool is_test = e.op == Expression::Op::kHas;
    const bool is_optional = e.op == Expression::Op::kMaybeIndex || from.is(Type::kOptional);
    const Value* container = from.is(Type::kOptional) ? from.held() : &from;
    if (container == nullptr) return is_test ? Value::of_bool(false) : from;
    Value key = run(e.operands[1]);
    if (key.is_error()) return key;
    const Lookup lookup = look_up(*container, key, cost_);
    if (lookup.is_invalid)
      return Value::error("unsupported index type '" + std::string(name_of(key.type())) + "' in list");
    if (is_test) return Value::of_bool(lookup.found != nullptr);
    if (lookup.found == nullptr) return is_optional ? Value::none() : missing(*container, key);
    return is_optional ? Value::of_optional(*lookup.found) : *lookup.found;
  }

  Value call(const Expression& e) {
    absl::InlinedVector<Value, 4> arguments;
    for (const Expression& operand : e.operands) {
      if (arguments.emplace_back(run(operand)).is_error()) return arguments.back();
    }
    return dispatch(e.overloads, {{arguments.data(), arguments.size()}, cost_, e.pattern.get()});
  }

  Value junction(const Expression& e) {
    Junction junction(e.op == Expression::Op::kOr);
    cost_.add(e.operands.size() / 3);
    for (const Expression& operand : e.operands) {
      if (!junction.add(run(operand))) break;
    }
    return junction.result();
  }

  Value conditional(const Expression& e) {
    const Value condition = as_condition(run(e.operands[0]));
    return condition.is_error() ? condition : run(e.operands[condition.is_true() ? 1 : 2]);
  }

  Value container(const Expression& e) {
    const bool is_map = e.op == Expression::Op::kMap;
    cost_.add(e.operands.size());
    Value::List items;
    for (const Expression& operand : e.operands) {
      Value item = run(operand);
      if (item.is_error()) return item;
      if (operand.is_optional && !item.is(Type::kOptional)) return no_overload();
      if (!operand.is_optional || item.held() != nullptr) {
        items.push_back(operand.is_optional ? *item.held() : item);
      } else if (is_map) {
        items.pop_back();
      }
    }
    if (!is_map) return Value::of_list(std::move(items));
    Map map;
    for (std::size_t end = items.size(); end > 0; end -= 2) {  // Of equal keys, the last wins.
      if (find_key(map, items[end - 2], cost_) == nullptr) map.entries.emplace_back(items[end - 2], items[end - 1]);
    }
    return Value::of_map(std::move(map));
  }

  Value on_optional(const Expression& e) {
    using enum Expression::Op;
    Value optional = run(e.operands[0]);
    if (!optional.is(Type::kOptional)) return optional.is_error() ? optional : no_overload();
    const bool is_fallback = e.op == kOptionalOr || e.op == kOrValue;
    if (optional.held() == nullptr) return is_fallback ? run(e.operands[1]) : optional;
    if (is_fallback) return e.op == kOrValue ? *optional.held() : optional;
    set(e.slot, *optional.held());
    const Value mapped = run(e.operands[1]);
    return e.op == kOptMap && !mapped.is_error() ? Value::of_optional(mapped) : mapped;
  }

  // Sets the variables for each item of `range` in turn, until `step` returns false.
  template <class Step>
  void iterate(const Expression& e, const Value& range, Step&& step) {
    const bool is_list = range.is(Type::kList);
    const std::size_t count = is_list ? range.list().size() : range.map().entries.size();
    for (std::size_t i = 0; i < count; ++i) {
      cost_.add(1);
      const Value key = is_list ? Value::of_int(static_cast<std::int64_t>(i)) : range.map().entries[i].first;
      const Value& item = is_list ? range.list()[i] : range.map().entries[i].second;
      set(e.slot, is_list && !e.binds_two ? item : key);
      if (e.binds_two) set(e.slot + 1, item);
      if (!step()) return;
    }
  }

  Value comprehension(const Expression& e) {
    using enum Expression::Op;
    Value range = run(e.operands[0]);
    if (range.is_error()) return range;
    if (!range.is(Type::kList) && !range.is(Type::kMap))
      return Value::error("got '" + std::string(name_of(range.type())) + "', expected iterable type");
    if (e.op != kAll && e.op != kExists) return collect(e, range);
    Junction junction(e.op == kExists);
    iterate(e, range, [&] { return junction.add(run(e.operands[1])); });
    return junction.result();
  }

  Value collect(const Expression& e, const Value& range) {
    using enum Expression::Op;
    const bool transforms = e.op != kFilter && e.op != kExistsOne;
    const bool filters = !transforms || e.operands.size() == 3;
    Value last;
    Value::List items;
    Map map;
    iterate(e, range, [&] {
      last = filters ? as_condition(run(e.operands[1])) : Value::of_bool(true);
      if (!last.is_true()) return !last.is_error();
      last = transforms ? run(e.operands.back()) : variables_[e.slot];
      if (e.op == kTransformMap) {
        map.entries.emplace_back(variables_[e.slot], last);
      } else {
        items.push_back(last);
      }
      return !last.is_error();
    });
    if (last.is_error()) return last;
    if (e.op == kExistsOne) return Value::of_bool(items.size() == 1);
    if (e.op == kTransformMapEntry) return merged(items, cost_);
    if (e.op == kSortBy) return range.is(Type::kList) ? sorted_by(range.list(), items, cost_) : no_overload();
    return e.op == kTransformMap ? Value::of_map(std::move(map)) : Value::of_list(std::move(items));
  }

  std::vector<Value>& variables_;
  Cost& cost_;
};

}  // namespace

Value evaluate(const Expression& expression, std::vector<Value>& variables, Cost& cost) {
  return Evaluator(variables, cost).run(expression);
}

}  // namespace berth::cel
