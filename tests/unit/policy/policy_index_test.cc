#include "plugins/resource_policy/policy_index.h"

#include <gtest/gtest.h>

#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

TEST(GoverningPolicies, AnAnswerOutlastsNeitherItsShapeNorAChangeOfPolicy) {
  Rig rig;
  const PolicyIndex& index = rig.cluster().index<PolicyIndex>();
  const auto for_db = [](PolicySpec& spec) { spec.pod_selector = LabelSelector::equal_to({{"app", "db"}}); };
  const PodPtr web = make_pod("web");
  const PodPtr db = make_pod("db", make_shape(100, "db"));

  rig.put(make_policy({make_unit("od", 5)}));
  EXPECT_EQ(index.sole_policy(*db), nullptr);
  EXPECT_NE(index.sole_policy(*web), nullptr);

  rig.put(make_policy({make_unit("od", 5)}, for_db));
  EXPECT_EQ(index.sole_policy(*web), nullptr);
  EXPECT_EQ(index.sole_policy(*db), index.find("default", "web"));

  const auto second = edited(make_policy({make_unit("od", 5)}, for_db),
                             [](ResourcePolicy& policy) { policy.name = policy.uid = "second"; });
  rig.put(second);
  EXPECT_EQ(index.governing(*db).size(), 2);
  rig.erase(second);
  EXPECT_EQ(index.governing(*db).size(), 1);
}

}  // namespace
}  // namespace berth
