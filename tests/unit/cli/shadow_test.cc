// The shadow's verdict beside plugins that are not built in.
#include "cli/run/shadow.h"

#include <gmock/gmock.h>

#include <memory>
#include <span>
#include <string>

#include "framework/plugin/holds.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// No Filter keeps pods from this limit.
class TwoPodsInAll final : public HoldSource {
 public:
  std::span<const Hold> holds_of(const Pod& /*pod*/, const NodeInfo& /*node*/) override { return {&hold_, 1}; }

 private:
  Hold hold_{"pods", 1, 2};
};

struct Bystander final : Plugin {
  explicit Bystander(const PluginContext& /*context*/) {}
};

struct Gate final : PermitPlugin {
  explicit Gate(const PluginContext& /*context*/) {}
  PermitResult permit(CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override { return {}; }
};

class Shadowing {
 public:
  explicit Shadowing(const std::string& plugin)
      : rig_({.profile = "{plugins: {multiPoint: {enabled: [{name: " + plugin + "}]}}}",
              .extend = [](Registry& registry) {
                registry.add<Gate>("Gate");
                registry.add<Bystander>("Quota");
                registry.add_holds("Quota", [](Handle& /*handle*/) { return std::make_unique<TwoPodsInAll>(); });
              }}) {
    rig_.put(make_node("only", 4000));
    shadow_.on_synced();
  }

  // Another scheduler binds a new pod.
  std::string verdict_after(const std::string& name) {
    rig_.put(make_pod(name));
    rig_.put(make_pod(name, make_shape(), "only"));
    return shadow_.verdict(" ");
  }

 private:
  Rig rig_;
  DecisionLog log_{nullptr};
  Shadow shadow_{rig_.scheduler, log_, [](const char* /*verdict*/, auto /*gap*/) {}};
};

TEST(Shadow, ABindingPastTheLimitOfAHoldStandsInTheWay) {
  Shadowing shadowing("Quota");
  EXPECT_THAT(shadowing.verdict_after("first"), StartsWith("Safe to switch"));
  EXPECT_THAT(shadowing.verdict_after("second"), StartsWith("Safe to switch"));
  EXPECT_THAT(shadowing.verdict_after("third"), HasSubstr("1 pod, such as default/third: the pod would take"));
}

TEST(Shadow, APermitThatItCannotAskIsNamedInPlaceOfAnAllClear) {
  EXPECT_THAT(Shadowing("Gate").verdict_after("first"),
              testing::AllOf(StartsWith("No verdict"), HasSubstr("Permit of Gate")));
}

}  // namespace
}  // namespace berth
