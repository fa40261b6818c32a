#include "framework/model/selector_index.h"

#include <algorithm>
#include <map>

namespace berth {
namespace {

// Leaving a demand out only lets more candidates through, so a huge selector can be cut short.
constexpr std::size_t kMostSteps = 16;
constexpr std::size_t kMostPaths = 64;

void drop_repeats(SelectorSteps::Step& step) {
  std::ranges::sort(step);
  step.erase(std::unique(step.begin(), step.end()), step.end());
}

}  // namespace

std::vector<SelectorSteps::Step> SelectorSteps::of(std::span<const std::string> namespaces,
                                                   const LabelSelector& selector) {
  std::vector<Step> steps(1);
  for (const std::string& ns : namespaces) steps.front().push_back(of(ns));
  if (namespaces.empty()) steps.front().push_back(kAnyNamespace);
  drop_repeats(steps.front());

  std::map<std::string_view, const Requirement*> by_key;
  for (const Requirement& each : selector.requirements) {
    if (each.op == Operator::kIn) by_key[each.key] = &each;
    if (each.op == Operator::kExists) by_key.try_emplace(each.key, &each);
  }
  std::size_t paths = steps.front().size();
  for (const auto& [key, requirement] : by_key) {
    if (steps.size() == kMostSteps) break;
    const std::vector<std::string>& values = requirement->values;
    Step& step = steps.emplace_back();
    if (requirement->op == Operator::kIn && (paths == 1 || values.size() == 1 || paths * values.size() <= kMostPaths)) {
      for (const std::string& value : values) step.push_back(of(key, value));
      drop_repeats(step);
    }
    if (step.empty()) step.push_back(of(key));
    paths *= step.size();
  }
  return steps;
}

}  // namespace berth
