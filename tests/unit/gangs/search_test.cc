#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "tests/support/generator.h"
#include "tests/support/seeds.h"
#include "tests/unit/devices/builders.h"
#include "tests/unit/gangs/gang_rig.h"

// If a gang fits, it is placed.
namespace berth::gangs {
namespace {

using testing::HasSubstr;

// A few nodes and one gang. The reference has its own reading of the rules, and tries every member on every node in
// every order.
class SmallGang {
 public:
  explicit SmallGang(std::uint64_t seed) : random_(seed), gangs_({.shards = seed % 2}) {
    for (int i = 2 + random_.below(3); i > 0; --i)
      nodes_.push_back({2 + random_.below(7), random_.below(2), random_.below(3), random_.chance(70)});
    for (int i = 1 + random_.below(3); i > 0; --i) {
      kinds_.push_back(
          {1 + random_.below(4), 1 + random_.below(i == 1 ? 3 : 2), random_.chance(15),
           random_.pick({Rule::kNone, Rule::kNone, Rule::kOneRack, Rule::kOneNode, Rule::kBesideFirstKind,
                         Rule::kOwnNodes, Rule::kOwnRacks, Rule::kSpreadOverRacks}),
           random_.pick({Devices::kNone, Devices::kNone, Devices::kNone, Devices::kOwn, Devices::kShared})});
      if (kinds_.back().devices == Devices::kOwn) kinds_.back().need_first_device = random_.below(2);
      size_ += kinds_.back().count;
    }
    minimum_ = std::max(2, size_ - random_.pick({0, 0, 0, 1}));
    requires_rack_ = random_.chance(25);
  }

  bool fits() {
    Counts counts(kinds_.size(), std::vector<int>(nodes_.size()));
    return fits_from(counts, 0);
  }

  bool is_placed_by_berth() {
    Rig& rig = gangs_.rig;
    rig.put(devices::make_class());
    for (std::size_t n = 0; n < nodes_.size(); ++n) {
      const std::string name = "n" + std::to_string(n);
      rig.put(make_node(name, nodes_[n].cores * 1000L,
                        {{"rack", std::to_string(nodes_[n].rack)},
                         {"new", nodes_[n].is_new ? "yes" : "no"},
                         {std::string(kHostnameLabel), name}}));
      if (nodes_[n].devices > 0) rig.put(devices::make_slice(name, devices::numbered_devices(nodes_[n].devices)));
    }
    rig.put(make_group("job", minimum_, requires_rack_ ? require_rack : nullptr));
    for (std::size_t k = 0; k < kinds_.size(); ++k) add_members(k);
    rig.run();
    const auto placed = std::ssize(rig.cluster().placed());
    EXPECT_TRUE(placed == 0 || placed >= minimum_);
    return placed > 0;
  }

 private:
  enum class Rule : std::uint8_t {
    kNone,
    kOneRack,
    kOneNode,
    kBesideFirstKind,
    kOwnNodes,
    kOwnRacks,
    kSpreadOverRacks
  };
  enum class Devices : std::uint8_t { kNone, kOwn, kShared };
  struct Host {
    int cores = 0;
    int rack = 0;
    int devices = 0;
    bool is_new = false;
  };
  struct Kind {
    int cores = 0;
    int count = 0;
    bool needs_new_node = false;
    Rule rule = Rule::kNone;
    Devices devices = Devices::kNone;
    int need_first_device = 0;  // So many of its last members, which differ from the others in their claims alone.
  };
  using Counts = std::vector<std::vector<int>>;  // By kind and node.

  void add_members(std::size_t k) {
    const Kind& kind = kinds_[k];
    const std::string app = "kind" + std::to_string(k);
    PodShape shape = member_shape("job", kind.cores * 1000L);
    shape.labels.set("app", app);
    if (kind.needs_new_node) shape.node_selector = {{"new", "yes"}};
    if (kind.rule == Rule::kOneRack) shape.affinity.required = {term_for(app, "rack")};
    if (kind.rule == Rule::kOneNode) shape.affinity.required = {term_for(app, kHostnameLabel)};
    if (kind.rule == Rule::kBesideFirstKind) shape.affinity.required = {term_for("kind0", kHostnameLabel)};
    if (kind.rule == Rule::kOwnNodes) shape.anti_affinity.required = {term_for(app, kHostnameLabel)};
    if (kind.rule == Rule::kOwnRacks) shape.anti_affinity.required = {term_for(app, "rack")};
    if (kind.rule == Rule::kSpreadOverRacks)
      shape.spread = {
          {.topology_key = "rack", .selector = term_for(app, "rack").selector, .honor_node_affinity = false}};
    for (int i = 0; i < kind.count; ++i) {
      const std::string name = app + '-' + std::to_string(i);
      const std::string claim = kind.devices == Devices::kOwn ? name : app;
      std::vector<std::string> selectors;
      if (i >= kind.count - kind.need_first_device) selectors.emplace_back("device.attributes['gpu'].index == 0");
      if (kind.devices != Devices::kNone) {
        gangs_.rig.put(
            devices::decoded(devices::claim_json(claim, {devices::ask_for("r", 1, selectors)}), devices::decode_claim));
      }
      gangs_.rig.put(kind.devices != Devices::kNone ? devices::pod_with_claims(name, {claim}, shape)
                                                    : make_pod(name, shape));
    }
  }

  // A rack of -1 stands for all.
  [[nodiscard]] int in_rack(const std::vector<int>& by_node, int rack) const {
    int sum = 0;
    for (std::size_t n = 0; n < nodes_.size(); ++n) sum += rack < 0 || nodes_[n].rack == rack ? by_node[n] : 0;
    return sum;
  }

  [[nodiscard]] bool obeys_rule(const Counts& counts, std::size_t k, std::size_t n) const {
    const int near = in_rack(counts[k], nodes_[n].rack);
    const bool is_first = in_rack(counts[k], -1) == 0;
    switch (kinds_[k].rule) {
      case Rule::kOneRack:
        return is_first || near > 0;
      case Rule::kOneNode:
        return is_first || counts[k][n] > 0;
      case Rule::kBesideFirstKind:
        return counts[0][n] > 0 || (k == 0 && is_first);
      case Rule::kOwnNodes:
        return counts[k][n] == 0;
      case Rule::kOwnRacks:
        return near == 0;
      case Rule::kSpreadOverRacks:
        return std::ranges::all_of(nodes_, [&](const Host& other) { return near <= in_rack(counts[k], other.rack); });
      default:
        return true;
    }
  }

  // Whether the node may have what the counts put on it, and they are all where they must be.
  [[nodiscard]] bool has_room(const Counts& counts, std::size_t n) const {
    int cores = 0;
    int devices = 0;
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      const int here = counts[k][n];
      const int all = in_rack(counts[k], -1);
      cores += here * kinds_[k].cores;
      devices += kinds_[k].devices == Devices::kOwn ? here : kinds_[k].devices == Devices::kShared && here > 0 ? 1 : 0;
      if (here > 0 && kinds_[k].needs_new_node && !nodes_[n].is_new) return false;
      if (here > 0 && kinds_[k].devices == Devices::kShared && here != all) return false;
      if (requires_rack_ && in_rack(counts[k], nodes_[n].rack) != all) return false;
    }
    return cores <= nodes_[n].cores && devices <= nodes_[n].devices;
  }

  // Whether each member that needs a node's first device can have one. Only a kind that is placed in full must use
  // them.
  [[nodiscard]] bool has_first_devices(const Counts& counts, std::size_t k, std::set<std::size_t> taken) const {
    if (k == kinds_.size()) return true;
    if (kinds_[k].need_first_device == 0 || in_rack(counts[k], -1) < kinds_[k].count)
      return has_first_devices(counts, k + 1, taken);
    for (std::size_t n = 0; n < nodes_.size(); ++n) {
      if (counts[k][n] == 0 || !taken.insert(n).second) continue;
      if (has_first_devices(counts, k + 1, taken)) return true;
      taken.erase(n);
    }
    return false;
  }

  bool fits_from(Counts& counts, int placed) {
    if (placed == minimum_) return has_first_devices(counts, 0, {});
    if (!seen_.insert(counts).second) return false;
    for (std::size_t k = 0; k < kinds_.size(); ++k) {
      for (std::size_t n = 0; n < nodes_.size() && in_rack(counts[k], -1) < kinds_[k].count; ++n) {
        if (!obeys_rule(counts, k, n)) continue;
        ++counts[k][n];
        if (has_room(counts, n) && fits_from(counts, placed + 1)) return true;
        --counts[k][n];
      }
    }
    return false;
  }

  Generator random_;
  GangRig gangs_;
  std::vector<Host> nodes_;
  std::vector<Kind> kinds_;
  int size_ = 0;
  int minimum_ = 0;
  bool requires_rack_ = false;
  std::set<Counts> seen_;
};

TEST(GangSearch, AGangIsPlacedExactlyWhenBruteForceCanPlaceIt) {
  const std::uint64_t seeds = seeds_to_run(1000);
  std::uint64_t fitting = 0;
  for (std::uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SmallGang gang(seed);
    const bool fits = gang.fits();
    EXPECT_EQ(gang.is_placed_by_berth(), fits) << "seed " << seed;
    fitting += fits ? 1 : 0;
  }
  EXPECT_THAT(fitting, testing::AllOf(testing::Ge(seeds / 4), testing::Le(seeds * 3 / 4)));
}

class LargeGang : public testing::Test, public GangRig {};

TEST_F(LargeGang, EqualMembersFindTheOneRackThatHoldsThemByAffinity) {
  for (int rack = 0; rack < 40; ++rack) add_nodes("r" + std::to_string(rack), rack == 23 ? 6 : 5);
  for (const int priority : {0, 10}) {
    const std::string name = "job" + std::to_string(priority);
    PodShape shape = member_shape(name, kWholeNode, priority);
    shape.affinity.required = {term_for(name, "rack")};
    rig.put(make_group(name, 6));
    add_members(shape, 6);
    rig.settle();
    EXPECT_EQ(racks_of(name), (Racks{{"r23", 6}})) << "the second has to preempt the first";
  }
}

TEST_F(LargeGang, ASearchThatEndsAtItsLimitSaysSo) {
  // No node takes two members, and each kind alone would fit.
  add_nodes("a", 30);
  rig.put(make_group("job", 32));
  add_members(member_shape("job", 2100), 16);
  add_members(member_shape("job", 2200), 16, 16);
  rig.run();
  EXPECT_THAT(message_of("job-0"), testing::AllOf(HasSubstr("30 of 32 fit"), HasSubstr("ended at its limit")));
}

TEST_F(LargeGang, AHardGangTakesTurnsWithThoseBehindItAndTheirMessagesStand) {
  add_nodes("a", 30);
  add_nodes("b", 2);
  const auto in_rack = [](PodShape shape, const char* rack) {
    shape.node_selector = {{"rack", rack}};
    return shape;
  };
  rig.put(make_group("hard", 32));
  add_members(in_rack(member_shape("hard", 2100), "a"), 16);
  add_members(in_rack(member_shape("hard", 2200), "a"), 16, 16);
  // Only a search puts the two largest on one node.
  rig.put(make_group("next", 5));
  int count = 0;
  for (const int millis : {2000, 2000, 1400, 1300, 1300})
    add_members(in_rack(member_shape("next", millis), "b"), 1, count++);
  rig.run();
  ASSERT_EQ(placed("next"), 0);
  EXPECT_THAT(message_of("next-0"), testing::Not(HasSubstr("ended at its limit")));
  // Each change has the line tried from the front.
  for (int step = 0; step < 20; ++step) {
    rig.now += std::chrono::milliseconds(200);
    rig.put(make_group("hard", 32, [&](PodGroup::Spec& spec) { spec.timeout = std::chrono::seconds(100 + step); }));
    rig.settle();
    EXPECT_THAT(message_of("hard-0"), HasSubstr("ended at its limit"));
  }
  EXPECT_EQ(placed("next"), 5);
}

void in_pairs_by_rack(PodGroup::Spec& spec) {
  SubGroupPolicy& pairs = spec.sub_groups.emplace_back();
  pairs.topology = {"rack"};
  pairs.size = 2;
  pairs.is_by_rank = true;
  spec.topology = {"block"};
}

TEST_F(LargeGang, EachSubGroupGetsOneRackAndAllGetOneBlock) {
  add_nodes("a", 3);
  add_nodes("b", 1);
  add_gang("job", 4, in_pairs_by_rack);
  add_nodes("c", 2, "west");
  rig.settle();
  EXPECT_THAT(message_of("job-0"), HasSubstr("has 2 pods, for which there is no room in one rack"));
  add_nodes("d", 3, "west");
  rig.settle();
  EXPECT_EQ(racks_of("job"), (Racks{{"c", 2}, {"d", 2}}));
  EXPECT_EQ(rig.node_of("job-0")[0], rig.node_of("job-1")[0]);

  const std::string node = rig.node_of("job-1");
  end_pod("job-1");
  add_pod("squatter", make_shape(kWholeNode), node);
  add_members(member_shape("job"), 1, 1);
  rig.settle();
  EXPECT_EQ(placed("job"), 3) << "a replacement stays with its sub-group";
}

TEST_F(LargeGang, SubGroupsPreemptInRacksOfTheirOwn) {
  for (const char* rack : {"a", "b", "c"}) {
    add_nodes(rack, 2);
    add_pod(std::string("on-") + rack, make_shape(kWholeNode, "filler", *rack == 'a' ? 5 : 0),
            std::string(rack) + "-0");
  }
  add_gang("job", 4, in_pairs_by_rack, 10);
  rig.settle();
  EXPECT_EQ(racks_of("job"), (Racks{{"b", 2}, {"c", 2}}));
}

}  // namespace
}  // namespace berth::gangs
