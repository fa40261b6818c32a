#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "plugins/devices/cel/expression.h"
#include "plugins/devices/cel/lexer.h"
#include "plugins/devices/cel/program.h"

namespace berth::cel {
namespace {

using Op = Expression::Op;

struct Macro {
  std::string_view name;
  Op op;
  std::size_t fewest_variables;
  std::size_t most_variables;
  std::size_t most_bodies = 1;
};

constexpr std::array<Macro, 12> kMacros = {{{"all", Op::kAll, 1, 2},
                                            {"exists", Op::kExists, 1, 2},
                                            {"exists_one", Op::kExistsOne, 1, 2},
                                            {"existsOne", Op::kExistsOne, 1, 2},
                                            {"filter", Op::kFilter, 1, 1},
                                            {"map", Op::kTransformList, 1, 1, 2},
                                            {"transformList", Op::kTransformList, 2, 2, 2},
                                            {"transformMap", Op::kTransformMap, 2, 2, 2},
                                            {"transformMapEntry", Op::kTransformMapEntry, 2, 2, 2},
                                            {"sortBy", Op::kSortBy, 1, 1},
                                            {"optMap", Op::kOptMap, 1, 1},
                                            {"optFlatMap", Op::kOptFlatMap, 1, 1}}};

// From the loosest binding to the tightest, below `&&`. Each sign has a space on both sides.
constexpr std::array<std::string_view, 3> kBinarySigns = {" == != < <= > >= in ", " + - ", " * / % "};

Expression constant(Value value) { return {.value = std::move(value)}; }

template <class... Operands>
std::vector<Expression> operands_of(Operands... each) {
  std::vector<Expression> operands;
  (operands.push_back(std::move(each)), ...);
  return operands;
}

// A recursive descent over the grammar of CEL's language definition.
class Parser {
 public:
  Parser(std::string_view source, const Variable& variable)
      : tokens_(tokenize(source)), variable_(variable), scope_{variable.name} {}

  Expression whole() {
    Expression result = expression();
    if (peek().kind != Token::Kind::kEnd) unexpected();
    return result;
  }

  [[nodiscard]] std::uint64_t cost() const { return folding_cost_.spent() + pattern_cost_.spent(); }

 private:
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  [[noreturn]] static void fail(std::string_view at, std::string cause) {
    throw SyntaxError{at.data(), std::move(cause)};
  }
  [[noreturn]] void unexpected() const {
    const std::string text(peek().text.substr(0, 40));
    fail(peek().text, text.empty() ? "the expression ends too early" : "unexpected '" + text + "'");
  }
  bool accept(std::string_view sign) {
    const bool found = peek().text == sign;
    next_ += found ? 1 : 0;
    return found;
  }
  void expect(std::string_view sign) {
    if (!accept(sign)) unexpected();
  }
  std::string_view name() {
    if (peek().kind != Token::Kind::kName) unexpected();
    return tokens_[next_++].text;
  }
  void check_depth(std::size_t depth) const {
    if (depth > kMaxDepth)
      fail(peek().text, "the expression is nested more than " + std::to_string(kMaxDepth) + " deep");
  }

  [[nodiscard]] Expression node(Op op, std::vector<Expression> operands) const {
    Expression result{op, std::move(operands)};
    for (const Expression& each : result.operands) result.depth = std::max(result.depth, each.depth + 1);
    check_depth(result.depth);
    return result;
  }

  // Calls and lists of constants, such as quantity("4Gi"), are worked out here and not once for each device.
  Expression folded(Expression expression) {
    if (!std::ranges::all_of(expression.operands, [](const Expression& each) { return each.op == Op::kConstant; }))
      return expression;
    try {
      std::vector<Value> none;
      return constant(evaluate(expression, none, folding_cost_));
    } catch (const Cost::Exceeded&) {
      return expression;
    }
  }

  std::shared_ptr<const Pattern> pattern(std::string_view at, const std::string& text) {
    std::string error;
    try {
      if (auto compiled = Pattern::compile(text, Pattern::kConstantBytes, pattern_cost_, error)) return compiled;
    } catch (const Cost::Exceeded&) {
      error = "the expression's patterns are larger than Berth supports";
    }
    fail(at, error);
  }

  Expression call(std::string_view at, const std::string& function, std::vector<Expression> arguments) {
    Expression result = node(Op::kCall, std::move(arguments));
    result.overloads = find_overloads(function);
    std::erase_if(result.overloads,
                  [&](const Overload* each) { return each->signature.size() != result.operands.size(); });
    if (result.overloads.empty()) fail(at, "wrong number of arguments for " + std::string(at) + "()");
    if (takes_pattern(function) && result.operands[1].op == Op::kConstant && result.operands[1].value.is(Type::kString))
      result.pattern = pattern(at, result.operands[1].value.text());
    return folded(std::move(result));
  }

  // After the opening parenthesis.
  std::vector<Expression> arguments(std::vector<Expression> list) {
    if (accept(")")) return list;
    do {
      list.push_back(expression());
    } while (accept(","));
    expect(")");
    return list;
  }

  Expression named_call(std::string_view at, const std::string& function, std::vector<Expression> receiver) {
    if (find_overloads(function).empty())
      fail(at, "function " + function.substr(function[0] == '.' ? 1 : 0) + "() is not supported by Berth");
    return call(at, function, arguments(std::move(receiver)));
  }

  Expression expression() {
    check_depth(++nesting_);
    Expression result = chain(Op::kOr);
    if (accept("?")) {
      Expression when_true = chain(Op::kOr);
      expect(":");
      Expression when_false = expression();
      result = node(Op::kConditional, operands_of(std::move(result), std::move(when_true), std::move(when_false)));
    }
    --nesting_;
    return result;
  }

  Expression chain(Op op) {
    std::vector<Expression> terms;
    do {
      terms.push_back(op == Op::kOr ? chain(Op::kAnd) : binary(0));
    } while (accept(op == Op::kOr ? "||" : "&&"));
    return terms.size() == 1 ? std::move(terms.front()) : node(op, std::move(terms));
  }

  Expression binary(std::size_t level) {
    if (level == kBinarySigns.size()) return unary();
    Expression left = binary(level + 1);
    while (peek().kind == Token::Kind::kSign &&
           kBinarySigns[level].find(" " + std::string(peek().text) + " ") != std::string_view::npos) {
      const std::string_view sign = tokens_[next_++].text;
      Expression right = binary(level + 1);
      left = call(sign, std::string(sign), operands_of(std::move(left), std::move(right)));
    }
    return left;
  }

  // Pairs of signs cancel out. A minus before an integer is part of it, so that the smallest can be written.
  Expression unary() {
    const std::string_view sign = peek().text;
    bool applies = false;
    while ((sign == "!" || (sign == "-" && peek(1).kind != Token::Kind::kInteger)) && accept(sign)) applies = !applies;
    Expression operand = member();
    if (!applies) return operand;
    return call(sign, std::string(sign), operands_of(std::move(operand)));
  }

  Expression member() {
    Expression result = primary();
    while (true) {
      if (accept("[")) {
        const Op op = accept("?") ? Op::kMaybeIndex : Op::kIndex;
        Expression key = expression();
        expect("]");
        result = node(op, operands_of(std::move(result), std::move(key)));
      } else if (accept(".")) {
        const Op op = accept("?") ? Op::kMaybeIndex : Op::kIndex;
        const std::string_view word = name();
        result = op == Op::kIndex && accept("(") ? method(std::move(result), word) : field(op, std::move(result), word);
      } else {
        return result;
      }
    }
  }

  Expression field(Op op, Expression object, std::string_view word) {
    if (object.op == Op::kVariable && object.slot == 0 && std::ranges::count(variable_.fields, word) == 0)
      fail(word, "undefined field '" + std::string(word) + "'");
    return node(op, operands_of(std::move(object), constant(Value::of_string(std::string(word)))));
  }

  Expression method(Expression receiver, std::string_view word) {
    if (const auto* macro = std::ranges::find(kMacros, word, &Macro::name); macro != kMacros.end())
      return comprehension(*macro, std::move(receiver));
    if (word != "or" && word != "orValue")
      return named_call(word, "." + std::string(word), operands_of(std::move(receiver)));
    Expression otherwise = expression();
    expect(")");
    return node(word == "or" ? Op::kOptionalOr : Op::kOrValue, operands_of(std::move(receiver), std::move(otherwise)));
  }

  Expression comprehension(const Macro& macro, Expression range) {
    const std::size_t slot = scope_.size();
    const bool binds_two = macro.fewest_variables == 2 || (macro.most_variables == 2 && peek(3).text == ",");
    scope_.push_back(name());
    if (binds_two) {
      expect(",");
      scope_.push_back(name());
    }
    expect(",");
    Expression result = node(macro.op, arguments(operands_of(std::move(range))));
    if (result.operands.size() < 2 || result.operands.size() > 1 + macro.most_bodies)
      fail(scope_[slot], "wrong number of arguments for " + std::string(macro.name) + "()");
    scope_.resize(slot);
    result.slot = slot;
    result.binds_two = binds_two;
    return result;
  }

  Expression bind() {
    const std::string_view variable = name();
    expect(",");
    Expression value = expression();
    expect(",");
    scope_.push_back(variable);
    Expression body = expression();
    scope_.pop_back();
    expect(")");
    Expression result = node(Op::kBind, operands_of(std::move(value), std::move(body)));
    result.slot = scope_.size();
    return result;
  }

  Expression has(std::string_view at) {
    Expression selection = expression();
    if (selection.op != Op::kIndex || tokens_[next_ - 1].kind != Token::Kind::kName)
      fail(at, "has() takes a field, as in has(a.b)");
    expect(")");
    selection.op = Op::kHas;
    return selection;
  }

  Expression identifier() {
    const std::string_view word = name();
    if (accept("(")) return word == "has" ? has(word) : named_call(word, std::string(word), {});
    if (const auto found = std::ranges::find(scope_.rbegin(), scope_.rend(), word); found != scope_.rend())
      return {.op = Op::kVariable, .slot = static_cast<std::size_t>(scope_.rend() - found - 1)};
    for (const char letter : std::string_view("nbiudslmoty")) {
      const auto type = static_cast<Type>(letter);
      if (word == name_of(type)) return constant(Value::of_type(type));
    }
    constexpr std::array<std::string_view, 9> kNamespaces = {"cel",  "optional", "sets", "strings", "lists",
                                                             "math", "format",   "ip",   "base64"};
    if (std::ranges::count(kNamespaces, word) == 0 || !accept("."))
      fail(word, "undeclared reference to '" + std::string(word) + "'");
    const std::string function = std::string(word) + "." + std::string(name());
    expect("(");
    if (const Value format = named_format(tokens_[next_ - 2].text); word == "format" && format.held() != nullptr) {
      expect(")");
      return constant(*format.held());
    }
    return function == "cel.bind" ? bind() : named_call(word, function, {});
  }

  Expression integer() {
    const bool negative = accept("-");
    if (peek().kind != Token::Kind::kInteger) unexpected();
    const std::uint64_t magnitude = peek().value.as_uint();
    if (magnitude > (std::uint64_t{1} << 63U) - (negative ? 0 : 1)) fail(peek().text, "invalid number");
    ++next_;
    return constant(Value::of_int(static_cast<std::int64_t>(negative ? 0 - magnitude : magnitude)));
  }

  Expression container(Op op, std::string_view closing) {
    std::vector<Expression> items;
    while (!accept(closing)) {
      const bool is_optional = accept("?");
      items.push_back(expression());
      if (op == Op::kMap) {
        expect(":");
        items.push_back(expression());
      }
      items.back().is_optional = is_optional;
      if (peek().text != closing) expect(",");
    }
    return folded(node(op, std::move(items)));
  }

  Expression primary() {
    if (peek().kind == Token::Kind::kLiteral) return constant(tokens_[next_++].value);
    if (peek().kind == Token::Kind::kName || accept(".")) return identifier();
    if (accept("[")) return container(Op::kList, "]");
    if (accept("{")) return container(Op::kMap, "}");
    if (!accept("(")) return integer();
    Expression inner = expression();
    expect(")");
    return inner;
  }

  std::vector<Token> tokens_;
  const Variable& variable_;
  std::vector<std::string_view> scope_;  // The variables' names, by slot.
  std::size_t next_ = 0;
  std::size_t nesting_ = 0;
  Cost folding_cost_{kMaxCost / 10};
  Cost pattern_cost_{kMaxPatternCost};
};

}  // namespace

Expression parse(std::string_view source, const Variable& variable, std::uint64_t& cost) {
  Parser parser(source, variable);
  const absl::Cleanup charge = [&] { cost += parser.cost(); };
  return parser.whole();
}

}  // namespace berth::cel
