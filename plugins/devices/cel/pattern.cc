#include "plugins/devices/cel/pattern.h"

#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <vector>

namespace berth::cel {
namespace {

// A unit of cost stands for about 30 ns.
constexpr std::uint64_t kCostOfAnyPattern = 100;
constexpr std::uint64_t kCostPerPatternByte = 20;
constexpr std::uint64_t kCostPerUnicodeClass = 6000;
constexpr std::uint64_t kCostPerInstruction = 12;

// The size of a pattern with its repetitions written out.
struct Extent {
  std::uint64_t atoms = 0;     // A search follows at most this many paths at once.
  std::uint64_t optional = 0;  // RE2's time to compile can grow with the square of these.
};

// Estimates an Extent from the text, valid or not, in one pass.
class ExtentScanner {
 public:
  explicit ExtentScanner(std::string_view text) : rest_(text) {}

  Extent scan() {
    while (!rest_.empty()) step();
    return total_;
  }

 private:
  static constexpr std::uint64_t kMostAtoms = 1 << 24;  // Keeps the products in range.
  static constexpr std::uint64_t kMostRepeats = 1000;   // RE2 refuses more.

  bool accept(std::string_view sign) {
    const bool found = rest_.starts_with(sign);
    if (found) rest_.remove_prefix(sign.size());
    return found;
  }
  void skip(std::size_t bytes) { rest_.remove_prefix(std::min(bytes, rest_.size())); }
  void skip_past(std::string_view sign) { skip(std::min(rest_.find(sign), rest_.size()) + sign.size()); }
  std::uint64_t number(std::uint64_t fallback) {
    skip(std::from_chars(rest_.begin(), rest_.end(), fallback).ptr - rest_.begin());
    return std::min(fallback, kMostRepeats);
  }

  void step() {
    if (accept("(")) {
      groups_.push_back(last_ = total_);
    } else if (!groups_.empty() && accept(")")) {
      last_ = groups_.back();
      groups_.pop_back();
    } else if (accept("?") || accept("*")) {
      repeat(0, 1);
    } else if (accept("{")) {
      const std::uint64_t least = number(1);
      repeat(least, std::max(least, accept(",") ? number(least) : least));
      if (!accept("}")) ++total_.atoms;
    } else {
      atom();
    }
  }

  void atom() {
    last_ = total_;
    const std::size_t before = rest_.size();
    if (accept("\\Q")) {
      skip_past("\\E");
      total_.atoms += before - rest_.size();
    } else if (accept("[")) {
      accept("^");
      do {
        skip_class_member();
      } while (!rest_.empty() && !accept("]"));
    } else if (accept("\\p{") || accept("\\P{") || accept("\\x{")) {
      skip_past("}");
    } else {
      skip(rest_.starts_with('\\') ? 2 : 1);
    }
    ++total_.atoms;
  }

  void skip_class_member() {
    constexpr std::size_t kLongestName = std::string_view("[:^xdigit:]").size();
    if (rest_.starts_with("[:") && rest_.substr(0, kLongestName).find(":]", 2) != std::string_view::npos)
      return skip_past(":]");
    skip(rest_.starts_with('\\') ? 2 : 1);
  }

  void repeat(std::uint64_t least, std::uint64_t most) {
    const std::uint64_t copies = std::max<std::uint64_t>(most, 1) - 1;
    total_.atoms += std::min((total_.atoms - last_.atoms) * copies, kMostAtoms);
    total_.optional += std::min((total_.optional - last_.optional) * copies, kMostAtoms) + most - least;
  }

  std::string_view rest_;
  Extent total_;
  Extent last_;                 // The total before the latest atom or group.
  std::vector<Extent> groups_;  // The total before each open group.
};

std::uint64_t unicode_classes_in(std::string_view text) {
  std::uint64_t count = 0;
  for (std::size_t i = 1; i < text.size(); ++i)
    count += text[i - 1] == '\\' && (text[i] == 'p' || text[i] == 'P') ? 1 : 0;
  return count;
}

}  // namespace

Pattern::Pattern(std::unique_ptr<const re2::RE2> compiled, std::uint64_t atoms)
    : compiled_(std::move(compiled)), atoms_(atoms) {}

Pattern::~Pattern() = default;

std::shared_ptr<const Pattern> Pattern::compile(const std::string& expression, std::int64_t max_bytes, Cost& cost,
                                                std::string& error) {
  cost.add(kCostOfAnyPattern + kCostPerPatternByte * expression.size());
  const Extent extent = ExtentScanner(expression).scan();
  cost.add(kCostPerUnicodeClass * unicode_classes_in(expression) + extent.atoms + extent.optional);
  cost.add(extent.optional * extent.optional / 14);
  re2::RE2::Options options;
  options.set_log_errors(false);
  options.set_max_mem(max_bytes);
  auto compiled = std::make_unique<const re2::RE2>(expression, options);
  if (compiled->ok()) {
    cost.add(kCostPerInstruction * compiled->ProgramSize());
    return std::make_shared<const Pattern>(std::move(compiled), extent.atoms);
  }
  // RE2 finds that a pattern is too large only when it has filled its memory.
  if (compiled->error_code() == re2::RE2::ErrorPatternTooLarge) cost.add(max_bytes / 3);
  error = "error parsing regexp: " + compiled->error();
  return nullptr;
}

const re2::RE2& Pattern::for_search(std::size_t bytes, Cost& cost) const {
  cost.add(2 + compiled_->ProgramSize() / 100 + bytes * (1 + atoms_) / 10);
  return *compiled_;
}

}  // namespace berth::cel
