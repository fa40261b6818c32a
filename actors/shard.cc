#include "actors/shard.h"

#include <absl/status/status.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "actors/box.h"
#include "framework/scan/shard_table.h"
#include "framework/support/check.h"

namespace berth {
namespace {

// One node's part of a request.
struct NodeTask {
  RowId row = 0;
  std::vector<NodeEdit> edits;
  std::optional<std::int32_t> preemptor;  // See NodeAccount::report.
};

struct NodeAnswer {
  RowId row = 0;
  NodeReport report;
  std::vector<std::uint64_t> refused;  // The tickets of reservations.
};

struct ShardTask {
  ShardRequest request;
  Shard::Reply reply;
};

using NodeActor = caf::typed_actor<caf::replies_to<Box<NodeTask>>::with<Box<NodeAnswer>>>;
// Takes one task at a time. It replies once every node actor that the task concerns has answered.
using ShardActor = caf::typed_actor<caf::reacts_to<Box<ShardTask>>, caf::reacts_to<Box<NodeAnswer>>>;

// A class, since CAF 0.17 dereferences a null pointer when it spawns a function without arguments.
class AccountKeeper final : public NodeActor::base {
 public:
  explicit AccountKeeper(caf::actor_config& config) : NodeActor::base(config) {}

  behavior_type make_behavior() override {
    return {[this](const Box<NodeTask>& task) {
      std::vector<std::uint64_t> refused;
      for (const NodeEdit& edit : task->edits) {
        if (!account_.apply(edit)) refused.push_back(edit.number);
      }
      return box(NodeAnswer{task->row, account_.report(task->preemptor), std::move(refused)});
    }};
  }

 private:
  NodeAccount account_;
};

struct ShardState {
  std::optional<ShardTable> table;
  std::vector<NodeActor> nodes;  // By row.
  ShardTask task;
  std::size_t asked = 0;
  std::vector<Box<NodeAnswer>> answers;

  void start(ShardActor::pointer self, ShardTask next) {
    BERTH_CHECK(asked == 0);
    task = std::move(next);
    std::map<RowId, std::vector<NodeEdit>> edits_by_row;
    for (NodeEdit& edit : task.request.node_edits) edits_by_row[edit.row].push_back(std::move(edit));
    std::optional<std::int32_t> preemptor;
    if (task.request.census) {
      // A census also concerns the nodes that have not listed their possible victims yet.
      preemptor = task.request.census->priority;
      for (const RowId row : table->rows_without_victims(*preemptor)) edits_by_row.try_emplace(row);
    }
    asked = edits_by_row.size();
    for (auto& [row, edits] : edits_by_row) {
      if (row >= nodes.size()) nodes.resize(row + 1);
      if (!nodes[row]) nodes[row] = self->system().spawn<AccountKeeper, caf::lazy_init + caf::hidden>();
      self->send(nodes[row], box(NodeTask{row, std::move(edits), preemptor}));
    }
    if (asked == 0) finish();
  }

  void take(const Box<NodeAnswer>& answer) {
    answers.push_back(answer);
    if (answers.size() == asked) finish();
  }

  void finish() {
    // No result may depend on which node actor was the quickest.
    std::ranges::sort(answers, {}, [](const Box<NodeAnswer>& answer) { return answer->row; });
    std::vector<std::uint64_t> refused;
    for (const Box<NodeAnswer>& answer : answers) {
      if (!answer->report.exists) nodes[answer->row] = nullptr;
      table->set_row(answer->row, std::move(answer->report));
      refused.insert(refused.end(), answer->refused.begin(), answer->refused.end());
    }
    answers.clear();
    asked = 0;
    const ShardTask done = std::exchange(task, {});
    absl::StatusOr<ShardReply> reply = table->answer(done.request);
    if (reply.ok()) reply->refused = std::move(refused);
    done.reply(std::move(reply));
  }
};

ShardActor::behavior_type shard_actor(ShardActor::stateful_pointer<ShardState> self,
                                      const Box<std::vector<Kernel>>& kernels) {
  self->state.table.emplace(*kernels, native_instruction_set());
  return {[self](const Box<ShardTask>& task) { self->state.start(self, std::move(*task)); },
          [self](const Box<NodeAnswer>& answer) { self->state.take(answer); }};
}

// The actors end when nothing refers to them.
class LocalShard final : public Shard {
 public:
  explicit LocalShard(ShardActor actor) : actor_(std::move(actor)) {}

  void submit(ShardRequest request, Reply reply) override {
    caf::anon_send(actor_, box(ShardTask{std::move(request), std::move(reply)}));
  }

 private:
  ShardActor actor_;
};

}  // namespace

std::unique_ptr<Shard> spawn_shard(Runtime& runtime, std::vector<Kernel> kernels) {
  return std::make_unique<LocalShard>(runtime.system().spawn(shard_actor, box(std::move(kernels))));
}

ShardHello hello_of(const Registry& registry) {
  ShardHello hello;
  for (const Registry::Entry& entry : registry.entries()) hello.plugins.push_back(entry.name);
  for (const Kernel& kernel : registry.kernels()) hello.kernels.push_back(kernel.name);
  return hello;
}

}  // namespace berth
