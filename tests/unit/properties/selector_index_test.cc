#include "framework/model/selector_index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "tests/support/generator.h"
#include "tests/support/seeds.h"

namespace berth {
namespace {

struct Scoped {
  std::vector<std::string> namespaces;
  LabelSelector selector;
};

Scoped random_selector(Generator& random) {
  Scoped made{.selector = {.absent = random.chance(5)}};
  for (int left = random.below(3); left > 0; --left) made.namespaces.emplace_back(random.pick({"x", "y", "z"}));
  for (int left = random.below(5); left > 0; --left) {
    Requirement& added = made.selector.requirements.emplace_back(Requirement{
        random.pick({"a", "b", "c", "d"}),
        random.pick({Operator::kIn, Operator::kIn, Operator::kNotIn, Operator::kExists, Operator::kDoesNotExist})});
    for (int values = random.pick({1, 1, 2, 40}); values > 0; --values)
      added.values.push_back(std::to_string(random.below(values + 2)));
  }
  return made;
}

TEST(SelectorIndex, OffersEachMatchingItemOnce) {
  for (std::uint64_t seed = 0; seed < seeds_to_run(20) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator random(seed);
    SelectorIndex<int> index;
    std::map<int, Scoped> items;
    for (int step = 0; step < 200; ++step) {
      const int item = random.below(40);
      if (const auto old = items.extract(item)) {
        index.erase(old.mapped().namespaces, old.mapped().selector, item);
      } else {
        const Scoped& added = items[item] = random_selector(random);
        index.insert(added.namespaces, added.selector, item);
      }
      const std::string ns = random.pick({"x", "y", "z"});
      Labels labels;
      for (int left = random.below(6); left > 0; --left)
        labels.set(random.pick({"a", "b", "c", "d"}), std::to_string(random.below(3)));
      std::map<int, int> visits;
      index.for_each_candidate(ns, labels, [&](int each) { ++visits[each]; });
      for (const auto& [each, count] : visits) EXPECT_TRUE(count == 1 && items.contains(each));
      for (const auto& [each, scoped] : items) {
        const bool is_in_scope = scoped.namespaces.empty() || std::ranges::count(scoped.namespaces, ns) != 0;
        EXPECT_TRUE(visits.contains(each) || !is_in_scope || !scoped.selector.matches(labels));
      }
    }
    for (const auto& [item, scoped] : items) index.erase(scoped.namespaces, scoped.selector, item);
    EXPECT_TRUE(index.empty());
  }
}

TEST(SelectorIndex, OffersNoItemThatSharesOnlySomeLabelsOrLacksTheNamespace) {
  const auto labels_of = [](int item) {
    return Labels{{"a", "shared"}, {"b", std::to_string(item % 10)}, {"c", std::to_string(item / 10 % 10)}};
  };
  SelectorIndex<int> index;
  for (int item = 0; item < 1000; ++item)
    index.insert(std::to_string(item / 100), LabelSelector::equal_to(labels_of(item)), item);
  std::vector<int> offered;
  index.for_each_candidate("4", labels_of(456), [&](int item) { offered.push_back(item); });
  EXPECT_EQ(offered, std::vector{456});
}

}  // namespace
}  // namespace berth
