#include "tests/support/rig.h"

#include "kube/files/scheduler_config.h"
#include "kube/files/settings_file.h"
#include "plugins/builtin.h"
#include "tests/support/objects.h"

namespace berth {
namespace {

Registry registry_for(const Rig::Options& options) {
  Registry registry = builtin_registry();
  if (options.extend) options.extend(registry);
  return registry;
}

SchedulerOptions options_for(const Rig::Options& options) {
  const std::string file = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [" +
                           options.profile + "]";
  return {.config = decode_scheduler_config(parse_settings(file, "config.yaml")),
          .extenders = options.extenders,
          .sweep_after = {}};
}

}  // namespace

void InlineShards::replace(std::size_t count) {
  ++layout_;
  tables_.clear();
  while (tables_.size() < count) tables_.emplace_back(kernels_, instruction_set_);
  accounts_.assign(count, {});
}

std::optional<std::vector<ShardReply>> InlineShards::exchange(std::vector<ShardRequest> requests) {
  std::vector<ShardReply> replies(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    for (const NodeEdit& edit : requests[i].node_edits) {
      NodeAccount& account = accounts_[i][edit.row];
      if (!account.apply(edit) || (refuses_all && edit.type == NodeEdit::Type::kReserve))
        replies[i].refused.push_back(edit.number);
      tables_[i].set_row(edit.row, account);
    }
    for (const ColumnEdit& edit : requests[i].column_edits) BERTH_CHECK(tables_[i].apply(edit).ok());
    replies[i].answers = tables_[i].scan(requests[i].scans).value();
    scans += requests[i].scans.size();
    refusals += replies[i].refused.size();
  }
  return replies;
}

Rig::Rig(const Options& options)
    : registry(registry_for(options)),
      shards(registry.kernels(), options.instruction_set, options.shards),
      scheduler(registry, options_for(options),
                {this, options.shards != 0 ? &shards : nullptr,
                 [this](std::function<void()> task) { scheduler.handle().at(now, std::move(task)); }}) {
  scheduler.add_observer(this);
  scheduler.mark_synced(now);
}

void Rig::run() {
  while (scheduler.run(now, 64) <= now) {
  }
}

PodPtr bound_by(const BindPod& binding) {
  return edited(binding.pod, [&](Pod& pod) {
    pod.node_name = binding.node;
    for (const auto& [key, value] : binding.annotations) pod.annotations.set(key, value);
  });
}

void Rig::settle(bool evict) {
  for (bool landed = true; std::exchange(landed, false);) {
    run();
    for (Sent& each : std::exchange(sent, {})) {
      if (const auto* binding = std::get_if<BindPod>(&each.write)) {
        put(bound_by(*binding));
      } else if (const auto* eviction = evict ? std::get_if<EvictPod>(&each.write) : nullptr) {
        erase(eviction->victim);
      } else {
        sent.push_back(std::move(each));
        continue;
      }
      each.done(absl::OkStatus());
      landed = true;
    }
  }
}

void Rig::pass(Duration time) {
  now += time;
  run();
}

std::string Rig::node_of(const std::string& uid) {
  const Cluster::Placement* placed = cluster().find_placed(uid);
  return placed != nullptr ? cluster().node(placed->node).name() : "";
}

}  // namespace berth
