#include "tests/support/rig.h"

#include "kube/files/scheduler_config.h"
#include "kube/files/settings_file.h"
#include "plugins/builtin.h"
#include "proto/peer_messages.h"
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
  SchedulerConfig config = decode_scheduler_config(parse_settings(file, "config.yaml"));
  config.release = options.release;
  return {.config = std::move(config),
          .extenders = options.extenders,
          .sweep_after = {},
          .plugin_flags = options.plugin_flags};
}

template <class Message>
Message through_the_wire(Message message) {
  return std::get<Message>(decode_message(encode_message(std::move(message))).value());
}

}  // namespace

void InlineShards::replace(std::size_t count, std::size_t kept) {
  while (members_.size() > std::min(count, kept)) members_.pop_back();
  ids_.resize(members_.size());
  while (members_.size() < count) {
    ids_.push_back({members_.size(), ++incarnations_});
    members_.push_back({ShardTable(kernels_, instruction_set_)});
  }
}

void InlineShards::send(std::size_t shard, ShardRequest request) {
  auto& [table, accounts, reply] = members_[shard];
  BERTH_CHECK(!reply);
  request = through_the_wire(ShardCall{.request = std::move(request)}).request;
  std::vector<std::uint64_t> refused;
  for (const NodeEdit& edit : request.node_edits) {
    if ((refuses_all && edit.type == NodeEdit::Type::kReserve) || !accounts[edit.row].apply(edit))
      refused.push_back(edit.number);
    table.set_row(edit.row, accounts[edit.row].report(std::nullopt));
  }
  if (request.census) {
    ++censuses;
    for (const RowId row : table.rows_without_victims(request.census->priority))
      table.set_row(row, accounts[row].report(request.census->priority));
  }
  scans += request.scans.size();
  refusals += refused.size();
  reply = table.answer(request).value();
  reply->refused = std::move(refused);
  reply = through_the_wire(std::move(*reply));
}

std::optional<ShardReply> InlineShards::take_reply(std::size_t shard) {
  return shard == late ? std::nullopt : std::exchange(members_[shard].reply, std::nullopt);
}

Rig::Rig(const Options& options)
    : registry(registry_for(options)),
      shards(registry.kernels(), options.instruction_set, options.shards),
      scheduler(registry, options_for(options),
                {this, options.link != nullptr || options.shards == 0 ? options.link : &shards,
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
