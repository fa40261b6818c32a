#include "plugins/devices/allocator.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "plugins/devices/inventory.h"
#include "plugins/devices/sieve.h"
#include "tests/support/seeds.h"
#include "tests/unit/devices/builders.h"

namespace berth::devices {
namespace {

using Outcome = SearchResult::Outcome;

// One node's devices, the claims that have some of them, and one pod's claims.
struct Problem {
  Problem(const json& list, const std::vector<json>& claims, const std::vector<json>& allocated = {},
          const json& counter_sets = json::array())
      : need(
            specs_of(claims), [](const std::string&) { return make_class(); }, inventory.catalog()) {
    cluster.set_node(make_node("node", 1000));
    cluster.set_object(slice = make_slice("node", list, {{"sharedCounters", counter_sets}}));
    for (const json& each : allocated) cluster.set_object(stored.emplace_back(decoded(each, decode_claim)));
    supply.fill(outline(), *cluster.node(0).node, [](const Part& part) { return part.reachable; });
  }

  const Outline& outline() { return inventory.outline_on(cluster.node(0), false); }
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

  Cluster cluster{1};
  Inventory& inventory = cluster.index<Inventory>();
  Ptr<ResourceSlice> slice;
  std::vector<Ptr<ResourceClaim>> stored;
  Need need;
  Supply supply;
};

// The rules of allocation at their plainest: every order of every set of devices, with nothing skipped.
class PermutationSearch {
 public:
  explicit PermutationSearch(Problem& problem)
      : need_(problem.need), offers_(problem.supply.offers), slice_(*problem.slice) {
    for (const Ptr<ResourceClaim>& claim : problem.stored) stored_.push_back(claim->allocation->devices.front());
  }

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
      if (selects(choice, offer) && has_capacity(*choice.option, offer, {})) all.push_back(offer);
    }
    return all;
  }
  // Devices have at most the one capacity, with no policy.
  bool has_capacity(const Option& option, std::size_t offer, const std::vector<Pick>& earlier) {
    const Device& device = *offers_[offer].device;
    if (!device.capacities) return option.capacity.empty();
    const Nanos whole = device.capacities->front().value.nanos;
    const auto amount = [&](const Option& of) {
      return of.capacity.empty() ? whole : of.capacity.front().amount.nanos;
    };
    Nanos sum = amount(option);
    for (const AllocatedDevice& each : stored_)
      sum += each.device == device.name && each.share ? each.share->consumed.front().amount.nanos : 0;
    for (const Pick& each : earlier)
      sum += each.offer == offer && device.is_shared ? amount(*need_.choices[each.choice].option) : 0;
    return sum <= whole;
  }
  bool has_counters(const Pick& next) {
    std::map<std::string, Nanos> left;
    const auto add = [&](const Ptr<CounterSets>& sets, int sign) {
      for (const CounterSet& set : sets ? *sets : CounterSets()) {
        for (const auto& [name, amount] : set.counters) left[set.name + name] += sign * amount.nanos;
      }
    };
    add(slice_.counter_sets, 1);
    std::set<const Device*> with_shares;
    for (const Device& device : slice_.devices) {
      for (const AllocatedDevice& each : stored_) {
        if (each.device == device.name && each.share) with_shares.insert(&device);
      }
      if (std::ranges::count(stored_, device.name, &AllocatedDevice::device) != 0) add(device.consumes, -1);
    }
    const auto charge = [&](const Pick& pick) {
      const Device& device = *offers_[pick.offer].device;
      const bool is_charged = device.consumes && (!device.is_shared || with_shares.insert(&device).second);
      if (is_charged) add(device.consumes, -1);
      return is_charged;
    };
    for (const Pick& each : picks) charge(each);
    return !charge(next) || std::ranges::all_of(left, [](const auto& each) { return each.second >= 0; });
  }
  bool is_free(const Pick& next) {
    const bool admin = need_.choices[next.choice].option->admin_access;
    const Device& device = *offers_[next.offer].device;
    const auto has_it_whole = [&](const AllocatedDevice& each) { return each.device == device.name && !each.share; };
    return (admin || std::ranges::none_of(stored_, has_it_whole)) && std::ranges::none_of(picks, [&](const Pick& each) {
             if (each.offer != next.offer || device.is_shared)
               return each.offer == next.offer && each.step == next.step;
             return !admin || need_.steps[each.step].claim == need_.steps[next.step].claim;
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
      if (!has_capacity(*wanted.option, offer, picks) || !has_counters(next)) continue;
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
  const ResourceSlice& slice_;
  std::vector<AllocatedDevice> stored_;
};

std::string choices_and_devices(const std::vector<Pick>& picks, const Supply& supply) {
  std::string text;
  for (const Pick& each : picks) text += std::to_string(each.choice) + supply.offers[each.offer].device->name + ' ';
  return text;
}

json random_claim(std::mt19937_64& random, bool asks_for_capacity) {
  const auto option = [&](const std::string& name) {
    const std::vector<std::string> tests = {"true", "true", "device.attributes['gpu'].index % 2 == 0",
                                            "device.attributes['gpu'].index > 2", "device.attributes['gpu'].numa != 1"};
    json request =
        ask_for(name, random() % 8 == 0 ? 0 : 1 + static_cast<int>(random() % 2), {tests[random() % tests.size()]});
    if (asks_for_capacity && random() % 3 != 0) request["exactly"]["capacity"]["requests"]["memory"] = 1 + random() % 3;
    return request;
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

TEST(Allocator, FindsWhatTryingEveryPermutationFindsFirstAlsoAmongTheDevicesThatTheSieveKeeps) {
  std::map<Outcome, int> outcomes;
  std::set<Shortage::Of> shortages;
  std::size_t sieved_out = 0;
  for (std::uint64_t seed = 0; seed < seeds_to_run(900); ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const bool has_counters = below(2) == 0;
    const bool has_shares = below(2) == 0;
    json list = numbered_devices(3 + below(5));
    std::vector<json> allocated;
    for (json& device : list) {
      device["attributes"]["numa"]["int"] = below(3);
      if (below(16) == 0) device["attributes"].erase("numa");
      if (has_shares && below(4) != 0) device = shared_device(device, 3 + below(2));
      if (has_shares && below(5) == 0) device.erase("allowMultipleAllocations");
      for (const char* set : {"a", "b"}) {
        if (has_counters && below(2) == 0)
          device["consumesCounters"].push_back(consumption(set, {{below(2) == 0 ? "x" : "y", 1 + below(2)}}));
      }
      const bool is_share = device.contains("allowMultipleAllocations") && below(6) != 0;
      if (below(5) == 0)
        allocated.push_back(
            allocated_claim(device["name"], "node", device["name"], is_share ? std::optional(below(3)) : std::nullopt));
    }
    std::vector<json> claims = {random_claim(random, has_shares)};
    if (below(2) == 0) claims.push_back(random_claim(random, has_shares));
    Problem problem(list, claims, allocated,
                    json::array({counter_set("a", {{"x", 3}, {"y", 2}}), counter_set("b", {{"x", 1}, {"y", 4}})}));
    const SearchResult result = problem.search();
    PermutationSearch reference(problem);
    ASSERT_EQ(result.outcome, reference.run()) << "seed " << seed;
    Sieve sieve(problem.need);
    const Supply& sieved = sieve.supply_of(problem.outline(), *problem.supply.node);
    const SearchResult among_few = Allocator().search(problem.need, sieved, {});
    ASSERT_EQ(among_few.outcome, result.outcome) << "seed " << seed;
    if (result.outcome == Outcome::kFound) {
      const std::string expected = choices_and_devices(reference.picks, problem.supply);
      ASSERT_EQ(choices_and_devices(result.picks, problem.supply), expected) << "seed " << seed;
      ASSERT_EQ(choices_and_devices(among_few.picks, sieved), expected) << "seed " << seed;
    }
    ++outcomes[result.outcome];
    if (result.shortage) shortages.insert(result.shortage->of);
    sieved_out += problem.supply.offers.size() - sieved.offers.size();
  }
  EXPECT_EQ(outcomes.size(), 3U);
  EXPECT_EQ(shortages, std::set({Shortage::Of::kCapacity, Shortage::Of::kCounter}));
  EXPECT_GT(sieved_out, 0U);
}

TEST(Allocator, LooksAheadWhereCountersTieRequestsTogether) {
  // Each of eight GPUs is offered as four quarters and whole. Eight quarters leave six GPUs, and nine leave five.
  json list = numbered_devices(40, 5);
  json sets = json::array();
  for (int i = 0; i < 40; ++i) {
    const std::string set = "gpu-" + std::to_string(i / 5);
    const json all = {{"q0", 1}, {"q1", 1}, {"q2", 1}, {"q3", 1}};
    list[i]["consumesCounters"].push_back(consumption(set, i % 5 == 4 ? all : json{{"q" + std::to_string(i % 5), 1}}));
    if (i % 5 == 0) sets.push_back(counter_set(set, all));
  }
  const auto outcome_for = [&](int quarters, const char* among) {
    const json claim = claim_json("c", {ask_for("a", quarters, {"device.attributes['gpu'].index % 5 != 4", among}),
                                        ask_for("b", 6, {"device.attributes['gpu'].index % 5 == 4"})});
    return Problem(list, {claim}, {}, sets).search().outcome;
  };
  EXPECT_EQ(outcome_for(8, "device.attributes['gpu'].index != 0"), Outcome::kFound);
  EXPECT_EQ(outcome_for(9, "true"), Outcome::kNotFound);
}

TEST(Amounts, ARequestIsRoundedUpAsItsPolicySays) {
  const auto consumed = [](const char* policy, const char* requested) {
    json device = {{"name", "d"},
                   {"capacity", {{"memory", {{"value", "80Gi"}, {"requestPolicy", json::parse(policy)}}}}}};
    const Amounts requests =
        requested != nullptr ? Amounts{{"memory", Amount::parse(requested).value_or(Amount())}} : Amounts();
    const auto amount = make_slice("n", json::array({device}))->devices[0].capacities->front().consumed_by(requests);
    return amount ? amount->text() : "none";
  };
  const char* values = R"({"default": "10Gi", "validValues": ["10Gi", "40Gi"]})";
  const char* range = R"({"default": "1Gi", "validRange": {"min": "1Gi", "max": "3Gi", "step": "512Mi"}})";
  const std::vector<std::tuple<const char*, const char*, std::string>> cases = {
      {"null", nullptr, "80Gi"},
      {"null", "1.5", "1500m"},
      {"null", "12000M", "12G"},
      {values, nullptr, "10Gi"},
      {values, "11G", "40Gi"},
      {values, "41Gi", "none"},
      {range, "1", "1Gi"},
      {range, "1025Mi", "1536Mi"},
      {range, "3Gi", "3Gi"},
      {range, "3073Mi", "none"},
      {R"({"validRange": {"min": "1", "step": "2"}})", "1001m", "3"}};
  for (const auto& [policy, requested, expected] : cases) EXPECT_EQ(consumed(policy, requested), expected) << policy;
}

TEST(Intent, CarriesSharesAndTakesAnUnreadableOneForItsWholeDevice) {
  const std::string text = "berth gpu/rack/a/d0 gpu/n/d1,id,example.com/memory=1Gi,slots=2 gpu/n/d2,other";
  const Intent intent = Intent::parse(text);
  EXPECT_EQ(intent.text(), text);
  EXPECT_EQ(intent.uses[1].share.value_or(Share()).consumed.size(), 2U);
  for (const char* bad : {"berth gpu/n/d,id,memory=lots", "berth gpu/n/d,id,memory=-1"})
    EXPECT_EQ(Intent::parse(bad).uses, Uses{{"gpu/n/d"}});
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
  EXPECT_EQ(error_of(claim_json("c", {ask_for("a", 1, {"isURI(device.driver)"})})),
            "claim ns/c: selector #0: CEL compile error: line 1, column 1: function isURI() is not supported by Berth");
}

Ptr<Description> description_of(Catalog& catalog, const std::string& text) {
  simdjson::dom::parser parser;
  const Field device(parse_json(parser, text));
  return catalog.description(decode_facts(device, device["driver"].text()));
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
  for (const std::string& text : texts) all.push_back(description_of(catalog, text));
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
      EXPECT_EQ(shared.known(*each), fresh.known(*each)) << expression << ", " << texts[each->slot()];
    }
  }
  Selector selector("device.attributes['a'].n == 1");
  const std::uint64_t first = selector.evaluate(*all[0]);
  EXPECT_LT(selector.evaluate(*all[1]), first);
}

TEST(Catalog, ADescriptionThatTakesAFreedSlotIsEvaluatedAfresh) {
  Catalog catalog;
  const std::shared_ptr<Selector> selector = catalog.selector("device.driver == 'a'");
  Ptr<Description> first = description_of(catalog, R"({"driver":"a"})");
  selector->evaluate(*first);
  EXPECT_EQ(selector->known(*description_of(catalog, R"({"driver":"a"})")), Match::kYes);
  const std::uint32_t slot = std::exchange(first, nullptr)->slot();
  const Ptr<Description> second = description_of(catalog, R"({"driver":"b"})");
  EXPECT_EQ(second->slot(), slot);
  EXPECT_EQ(selector->known(*second), Match::kUnknown);
}

}  // namespace
}  // namespace berth::devices
