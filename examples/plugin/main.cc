// A scheduler of your own: Berth, and one more plugin.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/app.h"
#include "plugins/builtin.h"

using namespace berth;

// Keeps pods off nodes under maintenance, prefers cool nodes, and holds a gang's pods until all have a node.
class Racks final : public FilterPlugin, public ScorePlugin, public PermitPlugin {
 public:
  explicit Racks(const PluginContext& context)
      : handle_(context.handle), gang_size_(context.args["gangSize"].integer(2, 1, 1000)) {
    context.args.allow_only({"gangSize"});
  }

  // Filter and Score read only the Node, so Berth asks once for each node and pod shape.
  [[nodiscard]] Reads reads() const override { return Reads::kNode; }

  Status filter(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& node) override {
    return node.labels().contains("example.com/maintenance") ? maintained_ : Status::success();
  }

  std::int64_t score(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& node) override {
    return node.labels().contains("example.com/cool") ? kMaxNodeScore : 0;
  }

  PermitResult permit(CycleState& /*state*/, const Pod& pod, const NodeInfo& /*node*/) override {
    const std::string* gang = pod.labels().find("example.com/gang");
    if (gang == nullptr) return {};
    std::vector<PodPtr> mates = handle_.waiting_pods();
    std::erase_if(mates, [&](const PodPtr& other) {
      const std::string* theirs = other->labels().find("example.com/gang");
      return other->ns() != pod.ns() || theirs == nullptr || *theirs != *gang;
    });
    if (std::ssize(mates) + 1 < gang_size_) return {Status::wait(), std::chrono::seconds(30)};
    for (const PodPtr& mate : mates) handle_.allow(mate->uid, "Racks");
    return {};
  }

 private:
  Handle& handle_;
  std::int64_t gang_size_;
  const Status maintained_ = Status::unresolvable("node(s) were under maintenance");
};

int main(int argc, char** argv) {
  Registry registry = builtin_registry();
  registry.add<Racks>("Racks");
  return run_app(argc, argv, registry);
}
