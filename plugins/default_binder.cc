#include <absl/status/status.h>

#include <string>
#include <utility>

#include "plugins/entries.h"

namespace berth {
namespace {

Status binding_status(const absl::Status& outcome) {
  using enum Status::BindFailure;
  if (outcome.ok()) return Status::success();
  // The client gives these codes only for a request that it sent once. A 404 may be the namespace's.
  const bool is_refused =
      absl::IsPermissionDenied(outcome) || absl::IsInvalidArgument(outcome) || absl::IsNotFound(outcome);
  const Status::BindFailure otherwise = absl::IsAborted(outcome) ? kConflict : kUnknown;
  return Status::bind_error(std::string(outcome.message()), is_refused ? kRefused : otherwise);
}

class DefaultBinder final : public BindPlugin {
 public:
  explicit DefaultBinder(const PluginContext& context) : handle_(context.handle) { context.args.allow_only({}); }

  void bind(CycleState& state, const PodPtr& pod, const std::string& node_name, Done done) override {
    handle_.outbox().send(BindPod{pod, node_name, std::move(state.binding_annotations), state.binding_is_urgent},
                          [done = std::move(done)](const absl::Status& outcome) { done(binding_status(outcome)); });
  }

 private:
  Handle& handle_;
};

}  // namespace

void add_default_binder(Registry& registry) { registry.add(default_entry<DefaultBinder>("DefaultBinder")); }

}  // namespace berth
