#include "plugins/devices/allocator.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "tests/support/seeds.h"
#include "tests/unit/devices/builders.h"

namespace berth::devices {
namespace {

using Outcome = SearchResult::Outcome;

// One node's devices and one pod's claims.
struct Problem {
  Problem(const json& list, const std::vector<json>& claims, const std::set<std::size_t>& taken = {})
      : slice(make_slice("node", list)),
        need(
            specs_of(claims), [](const std::string&) { return make_class(); }, catalog) {
    supply.node = &node;
    for (const Device& device : slice->devices) {
      descriptions.push_back(catalog.description(device.description));
      supply.offers.push_back({slice.get(), &device, descriptions.back().get(), taken.contains(supply.offers.size())});
    }
  }

  static std::vector<Ptr<ClaimSpec>> specs_of(const std::vector<json>& claims) {
    std::vector<Ptr<ClaimSpec>> specs;
    specs.reserve(claims.size());
    for (const json& each : claims) specs.push_back(decoded(each, decode_claim)->spec);
    return specs;
  }
  SearchResult search(std::int64_t steps = 1'000'000) {
    const std::vector<std::string> keys(need.claims.size(), "ns/c");
    return Allocator().search(need, supply, {.max_steps = steps, .claim_keys = keys});
  }

  Catalog catalog;
  Node node{"node"};
  Ptr<ResourceSlice> slice;
  Need need;
  std::vector<Ptr<Description>> descriptions;
  Supply supply;
};

// The rules of allocation at their plainest: every order of every set of devices, with nothing skipped.
class PermutationSearch {
 public:
  explicit PermutationSearch(Problem& problem) : need_(problem.need), offers_(problem.supply.offers) {}

  Outcome run() try {
    for (const Need::Choice& choice : need_.choices) {
      if (choice.option->takes_all) all_of(choice);
    }
    return meet(0) ? Outcome::kFound : Outcome::kNotFound;
  } catch (const Failure&) {
    return Outcome::kError;
  }

  std::vector<Pick> picks;

 private:
  struct Failure {};

  bool selects(const Need::Choice& choice, std::size_t offer) {
    for (const auto& selector : choice.selectors) {
      selector->evaluate(*offers_[offer].description);
      if (selector->known(*offers_[offer].description) == Match::kError) throw Failure{};
      if (selector->known(*offers_[offer].description) == Match::kNo) return false;
    }
    return true;
  }
  std::vector<std::size_t> all_of(const Need::Choice& choice) {
    std::vector<std::size_t> all;
    for (std::size_t offer = 0; offer < offers_.size(); ++offer) {
      if (selects(choice, offer)) all.push_back(offer);
    }
    return all;
  }
  bool is_free(const Pick& next) {
    const bool admin = need_.choices[next.choice].option->admin_access;
    return (admin || !offers_[next.offer].is_taken) && std::ranges::none_of(picks, [&](const Pick& each) {
             return each.offer == next.offer &&
                    (!admin || need_.steps[each.step].claim == need_.steps[next.step].claim);
           });
  }
  bool obeys(const Pick& next) {
    for (const std::size_t place : need_.choices[next.choice].constraints) {
      const Constraint& constraint = *need_.constraints[place];
      const cel::Value* value = offers_[next.offer].description->attribute(constraint.attribute);
      if (value == nullptr) return false;
      for (const Pick& each : picks) {
        if (std::ranges::count(need_.choices[each.choice].constraints, place) == 0) continue;
        const bool same = offers_[each.offer].description->attribute(constraint.attribute)->as_int() == value->as_int();
        if (same == constraint.distinct) return false;
      }
    }
    return true;
  }
  bool take(std::size_t step, std::size_t choice, std::size_t done) {
    const Need::Choice& wanted = need_.choices[choice];
    const bool takes_all = wanted.option->takes_all;
    const std::vector<std::size_t> all = takes_all ? all_of(wanted) : std::vector<std::size_t>();
    if (done == (takes_all ? all.size() : static_cast<std::size_t>(wanted.option->count)))
      return done != 0 && meet(step + 1);
    for (std::size_t offer = 0; offer < offers_.size(); ++offer) {
      const Pick next{step, choice, offer};
      if ((takes_all && offer != all[done]) || !is_free(next) || !selects(wanted, offer)) continue;
      if (!obeys(next) && takes_all) throw Failure{};
      if (!obeys(next)) continue;
      picks.push_back(next);
      if (take(step, choice, done + 1)) return true;
      picks.pop_back();
    }
    return false;
  }
  bool meet(std::size_t step) {
    if (step == need_.steps.size()) return true;
    for (std::size_t choice = need_.steps[step].first_choice; choice < need_.steps[step].end_choice; ++choice) {
      if (take(step, choice, 0)) return true;
    }
    return false;
  }

  const Need& need_;
  const std::vector<Offer>& offers_;
};

std::vector<std::pair<std::size_t, std::size_t>> choices_and_offers(const std::vector<Pick>& picks) {
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  pairs.reserve(picks.size());
  for (const Pick& each : picks) pairs.emplace_back(each.choice, each.offer);
  return pairs;
}

json random_claim(std::mt19937_64& random) {
  const auto option = [&](const std::string& name) {
    const std::vector<std::string> tests = {"true", "true", "device.attributes['gpu'].index % 2 == 0",
                                            "device.attributes['gpu'].index > 2", "device.attributes['gpu'].numa != 1"};
    return ask_for(name, random() % 8 == 0 ? 0 : 1 + static_cast<int>(random() % 2), {tests[random() % tests.size()]});
  };
  std::vector<json> requests;
  for (auto left = 1 + random() % 2; left > 0; --left) {
    json& request = requests.emplace_back(option("r" + std::to_string(left)));
    if (random() % 8 == 0) request["exactly"]["adminAccess"] = true;
    if (random() % 4 != 0) continue;
    request.erase("exactly");
    for (const char* name : {"a", "b"}) {
      request["firstAvailable"].push_back(option(name)["exactly"]);
      request["firstAvailable"].back()["name"] = name;
    }
  }
  std::vector<json> constraints;
  if (random() % 2 == 0)
    constraints.push_back({{random() % 4 == 0 ? "distinctAttribute" : "matchAttribute", "gpu/numa"}});
  if (!constraints.empty() && random() % 3 == 0) constraints.back()["requests"] = json::array({"r1"});
  return claim_json("c", requests, constraints);
}

TEST(Allocator, FindsWhatTryingEveryPermutationFindsFirst) {
  std::map<Outcome, int> outcomes;
  for (std::uint64_t seed = 0; seed < seeds_to_run(400); ++seed) {
    std::mt19937_64 random(seed);
    json list = numbered_devices(3 + static_cast<int>(random() % 4));
    for (json& device : list) {
      device["attributes"]["numa"]["int"] = random() % 3;
      if (random() % 12 == 0) device["attributes"].erase("numa");
    }
    std::vector<json> claims = {random_claim(random)};
    if (random() % 2 == 0) claims.push_back(random_claim(random));
    Problem problem(list, claims, {random() % 12, random() % 12});
    const SearchResult result = problem.search();
    PermutationSearch reference(problem);
    ASSERT_EQ(result.outcome, reference.run()) << "seed " << seed;
    if (result.outcome == Outcome::kFound) {
      ASSERT_EQ(choices_and_offers(result.picks), choices_and_offers(reference.picks)) << "seed " << seed;
    }
    ++outcomes[result.outcome];
  }
  EXPECT_EQ(outcomes.size(), 3U);
}

TEST(Allocator, RefusesWhatCannotBeMetInFewSteps) {
  const json same_numa = {{"matchAttribute", "gpu/numa"}, {"requests", {"b"}}};
  const std::vector<std::pair<json, json>> cases = {
      {numbered_devices(16), claim_json("c", {ask_for("a", 17)})},
      {numbered_devices(24), claim_json("c", {ask_for("a", 12), ask_for("b", 13)})},
      {numbered_devices(128, 2), claim_json("c", {ask_for("a", 16), ask_for("b", 3)}, {same_numa})}};
  for (const auto& [list, claim] : cases) {
    const SearchResult result = Problem(list, {claim}).search();
    EXPECT_EQ(result.outcome, Outcome::kNotFound) << claim;
    EXPECT_LT(result.steps, 10'000) << claim;
  }
}

TEST(Allocator, StopsAtItsBound) {
  // Sixteen pairs cannot hold seventeen different values, which only a long search shows.
  Problem problem(numbered_devices(32, 2),
                  {claim_json("c", {ask_for("a", 17)}, {{{"distinctAttribute", "gpu/numa"}}})});
  const SearchResult result = problem.search(5000);
  EXPECT_EQ(result.outcome, Outcome::kOutOfSteps);
  EXPECT_LT(result.steps, 5100);
}

// Selectors that differ in their text, and each compare `items` numbers.
std::vector<std::string> distinct_selectors(int count, int items) {
  std::vector<std::string> selectors;
  selectors.reserve(count);
  for (int i = 0; i < count; ++i)
    selectors.push_back(json(std::vector<int>(items, i)).dump() +
                        ".all(a, a >= 0) && device.attributes['gpu'].index >= 0");
  return selectors;
}

TEST(Allocator, SelectorsStopAtTheirBoundAndTheNextSearchGoesOn) {
  for (const auto& [devices, items] : {std::pair(1, 1000), {128, 40}}) {
    Problem problem(numbered_devices(devices), {claim_json("c", {ask_for("a", 1, distinct_selectors(32, items))})});
    int searches = 1;
    for (;; ++searches) {
      const SearchResult result = Allocator().search(problem.need, problem.supply, {.max_selector_cost = 10'000});
      EXPECT_LT(result.selector_cost, 20'000);
      if (result.outcome == Outcome::kFound) break;
      ASSERT_EQ(result.outcome, Outcome::kUnevaluated);
      ASSERT_LT(searches, 100);
    }
    EXPECT_GT(searches, 2);
  }
}

TEST(Allocator, WithNothingToSpendOnlyCheapEvaluationsAreMade) {
  for (const auto& [items, outcome] : {std::pair(2, Outcome::kFound), {1000, Outcome::kUnevaluated}}) {
    Problem problem(numbered_devices(8), {claim_json("c", {ask_for("a", 1, distinct_selectors(1, items))})});
    for (const auto& selector : problem.need.choices.front().selectors) selector->compile();
    const SearchResult result = Allocator().search(problem.need, problem.supply, {.max_selector_cost = 0});
    EXPECT_EQ(result.outcome, outcome);
    EXPECT_LT(result.selector_cost, 300);
  }
}

TEST(Allocator, ErrorsHaveKubeSchedulersWords) {
  const auto error_of = [](const json& claim) { return Problem(numbered_devices(8), {claim}).search().error; };
  EXPECT_EQ(error_of(claim_json("c", {ask_for("a", 1, {"true", "device.attributes['gpu'].model == 'x'"})})),
            "claim ns/c: selector #1: CEL runtime error: no such key: model");
  EXPECT_EQ(error_of(claim_json("c", {ask_for("a", 30), ask_for("b", 3)})),
            "claim ns/c: number of requested devices 33 exceeds the claim limit of 32");
  EXPECT_EQ(error_of(claim_json("c", {ask_for("a", 0)}, {{{"matchAttribute", "gpu/numa"}}})),
            "claim ns/c, request a: cannot add device gpu/node/d4 because a claim constraint would not be satisfied");
  EXPECT_EQ(error_of(claim_json("c", {ask_for("a", 1, {"isURL(device.driver)"})})),
            "claim ns/c: selector #0: CEL compile error: line 1, column 1: function isURL() is not supported by Berth");
}

TEST(Catalog, DescriptionsShareAnEvaluationOnlyIfTheyAgreeInAllThatItReads) {
  const std::vector<std::string> texts = {
      R"({"driver":"a","attributes":{"n":{"int":1},"uuid":{"string":"x"}}})",
      R"({"driver":"a","attributes":{"n":{"int":1},"uuid":{"string":"y"}}})",
      R"({"driver":"a","attributes":{"n":{"int":1}}})",
      R"({"driver":"a","attributes":{"n":{"int":2},"key":{"string":"n"}}})",
      R"({"driver":"a","attributes":{"n":{"int":1},"key":{"string":"n"}}})",
      R"({"driver":"a","attributes":{"n":{"int":1},"a/n":{"int":2},"key":{"string":"a"}}})",
      R"({"driver":"a","attributes":{"n":{"int":1},"a/n":{"int":2},"key":{"string":"b"}}})",
      R"({"driver":"a","attributes":{"n":{"int":1},"b/other":{"int":1}}})",
      R"({"driver":"b","attributes":{"n":{"int":1}}})",
      R"({"driver":"a","capacity":{"n":{"value":"1"}}})",
      R"({"driver":"a"})"};
  Catalog catalog;
  std::vector<Ptr<Description>> all;
  all.reserve(texts.size());
  for (const std::string& text : texts) all.push_back(catalog.description(text));
  for (const char* expression :
       {"device.attributes['a'].n == 1", "has(device.capacity.a.n)", "device.?attributes[?'a'].?uuid.hasValue()",
        "device.driver == 'a'", "size(device.attributes['a']) == 2", "'b' in device.attributes",
        "has(device.attributes.b)", "cel.bind(d, device, d.attributes.a.uuid == 'x')",
        "device.attributes.a[device.attributes.a.key] == 1", "device.attributes[device.attributes.a.key].n == 2",
        "device['attri' + 'butes'].a.uuid == 'x'"}) {
    Selector shared(expression);
    for (const Ptr<Description>& each : all) {
      Selector fresh(expression);
      fresh.evaluate(*each);
      shared.evaluate(*each);
      EXPECT_EQ(shared.known(*each), fresh.known(*each)) << expression << ", " << texts[each->slot];
    }
  }
  Selector selector("device.attributes['a'].n == 1");
  const std::uint64_t first = selector.evaluate(*all[0]);
  EXPECT_LT(selector.evaluate(*all[1]), first);
}

TEST(Catalog, ADescriptionThatTakesAFreedSlotIsEvaluatedAfresh) {
  Catalog catalog;
  const std::shared_ptr<Selector> selector = catalog.selector("device.driver == 'a'");
  Ptr<Description> first = catalog.description(R"({"driver":"a"})");
  selector->evaluate(*first);
  EXPECT_EQ(selector->known(*catalog.description(R"({"driver":"a"})")), Match::kYes);
  const std::uint32_t slot = std::exchange(first, nullptr)->slot;
  const Ptr<Description> second = catalog.description(R"({"driver":"b"})");
  EXPECT_EQ(second->slot, slot);
  EXPECT_EQ(selector->known(*second), Match::kUnknown);
}

}  // namespace
}  // namespace berth::devices
