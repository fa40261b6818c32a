#include "actors/shard.h"

#include <absl/status/status.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "actors/box.h"
#include "actors/slim_actor.h"
#include "framework/scan/shard_table.h"

namespace berth {
namespace {

struct Round;
using reported_atom = caf::atom_constant<caf::atom("reported")>;

// A request; and the word that its last node has reported.
using ShardActor = caf::typed_actor<caf::reacts_to<Box<Round>>, caf::reacts_to<reported_atom, Box<Round>>>;

// Each node actor writes only its own errand, and the last one tells the shard: that halves the messages.
struct Round {
  struct Errand {
    RowId row = 0;
    std::span<const NodeEdit> edits;
    NodeAccount account;
    std::vector<std::uint64_t> refused;
  };

  ShardRequest request;
  Shard::Reply reply;
  ShardActor shard;
  std::vector<Errand> errands;
  std::atomic<std::size_t> unreported = 0;
};

struct NodeState {
  NodeAccount account;

  void receive(const Box<Round>& round, std::size_t index) {
    Round::Errand& errand = round->errands[index];
    for (const NodeEdit& edit : errand.edits) {
      if (!account.apply(edit)) errand.refused.push_back(edit.number);
    }
    errand.account = account;
    if (--round->unreported == 0) caf::anon_send(round->shard, reported_atom::value, round);
  }
};

// Apply the edits of the round's n-th errand, and leave the new row there.
using NodeActor = SlimActor<NodeState, Box<Round>, std::size_t>;

struct HelperState {
  static void receive(const Box<std::function<void()>>& job) { (*job)(); }
};

// Runs on a worker that has nothing else to do, so that a slow core does not hold up the round.
using HelperActor = SlimActor<HelperState, Box<std::function<void()>>>;

struct ShardState {
  Recruit recruit;
  std::optional<ShardTable> table;
  std::vector<NodeActor::Handle> nodes;  // By row.

  void finish(Round& round) {
    ShardReply reply;
    for (const Round::Errand& errand : round.errands) {
      table->set_row(errand.row, errand.account);
      reply.refused.insert(reply.refused.end(), errand.refused.begin(), errand.refused.end());
      if (!errand.account.exists) nodes[errand.row] = nullptr;
    }
    for (const ColumnEdit& edit : round.request.column_edits) {
      if (absl::Status status = table->apply(edit); !status.ok()) return round.reply(status);
    }
    auto answers = table->scan(round.request.scans, recruit);
    if (!answers.ok()) return round.reply(answers.status());
    reply.answers = std::move(*answers);
    round.reply(std::move(reply));
  }
};

void divide_by_row(Round& round) {
  std::vector<NodeEdit>& edits = round.request.node_edits;
  std::vector<std::uint64_t> order(edits.size());
  for (std::size_t i = 0; i < order.size(); ++i) order[i] = std::uint64_t{edits[i].row} << 32U | i;
  std::ranges::sort(order);
  std::vector<NodeEdit> sorted;
  sorted.reserve(edits.size());
  for (const std::uint64_t place : order) sorted.push_back(std::move(edits[static_cast<std::uint32_t>(place)]));
  edits = std::move(sorted);
  for (auto first = edits.begin(); first != edits.end();) {
    const auto end = std::find_if(first, edits.end(), [&](const NodeEdit& edit) { return edit.row != first->row; });
    round.errands.push_back({first->row, {first, end}});
    first = end;
  }
  round.unreported = round.errands.size();
}

ShardActor::behavior_type shard_actor(ShardActor::stateful_pointer<ShardState> self,
                                      const Box<std::vector<Kernel>>& kernels) {
  self->state.table.emplace(*kernels, native_instruction_set());
  if (self->system().scheduler().num_workers() > 1) {
    self->state.recruit = [helper = HelperActor::spawn(self->system())](std::function<void()> job) {
      caf::anon_send(helper, box(std::move(job)));
    };
  }
  return {[self](const Box<Round>& round) {
            divide_by_row(*round);
            if (round->errands.empty()) return self->state.finish(*round);
            std::vector<NodeActor::Handle>& nodes = self->state.nodes;
            nodes.resize(std::max<std::size_t>(nodes.size(), round->errands.back().row + 1));
            for (const Round::Errand& errand : round->errands) NodeActor::prefetch(nodes[errand.row]);
            for (std::size_t i = 0; i < round->errands.size(); ++i) {
              NodeActor::Handle& node = nodes[round->errands[i].row];
              if (!node) node = NodeActor::spawn(self->system());
              self->send(node, round, i);
            }
          },
          [self](reported_atom, const Box<Round>& round) { self->state.finish(*round); }};
}

// The actors end when nothing refers to them.
class LocalShard final : public Shard {
 public:
  explicit LocalShard(ShardActor actor) : actor_(std::move(actor)) {}

  void submit(ShardRequest request, Reply reply) override {
    const Box<Round> round{std::make_shared<Round>()};
    round->request = std::move(request);
    round->reply = std::move(reply);
    round->shard = actor_;
    caf::anon_send(actor_, round);
  }

 private:
  ShardActor actor_;
};

}  // namespace

std::unique_ptr<Shard> spawn_shard(Runtime& runtime, std::vector<Kernel> kernels) {
  return std::make_unique<LocalShard>(runtime.system().spawn(shard_actor, box(std::move(kernels))));
}

}  // namespace berth
