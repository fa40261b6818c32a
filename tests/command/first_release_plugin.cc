// A plugin in the idioms of the first release, whose headers it includes by their paths of then. It must build
// unchanged against every later release.
#include <set>
#include <string>
#include <variant>

#include "cli/app.h"
#include "framework/check.h"
#include "framework/input_error.h"
#include "framework/model/policy.h"
#include "framework/model/storage.h"
#include "framework/recent_cache.h"
#include "framework/scan/planner.h"
#include "framework/scheduler/decision.h"
#include "plugins/builtin.h"

using namespace berth;

struct KnownNames final : ClusterIndex {
  explicit KnownNames(const Cluster& /*cluster*/) {}

  void object_changed(const Object* /*before*/, const Object* after) override {
    if (after == nullptr) return;
    if (const auto* storage_class = std::get_if<Ptr<StorageClass>>(after)) names.insert((*storage_class)->name);
    if (kind_of(*after) == Kind::kResourcePolicy) names.insert(std::get<Ptr<ResourcePolicy>>(*after)->name);
    BERTH_CHECK(std::holds_alternative<Ptr<Namespace>>(*after) == (kind_of(*after) == Kind::kNamespace));
  }

  std::set<std::string> names;
};

// Refuses every node, and says what it has seen.
class Witness final : public FilterPlugin {
 public:
  explicit Witness(const PluginContext& context) : known_(context.handle.cluster().index<KnownNames>()) {}

  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return kPolicyChanged | kStorageChanged; }
  void plan_filter(const Pod& /*pod*/, Planner& planner) override { planner.give_up(); }
  Status filter(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override {
    std::string seen = "seen";
    for (const std::string& name : known_.names) seen += ' ' + name;
    return Status::unresolvable(seen);
  }

 private:
  const KnownNames& known_;
};

int main(int argc, char** argv) {
  Registry registry = builtin_registry();
  registry.add<Witness>("Witness");
  return run_app(argc, argv, registry);
}
