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

struct ShardBatch;
using reported_atom = caf::atom_constant<caf::atom("reported")>;

// The first message is a request. The second says that every node actor that the request concerns has reported.
using ShardActor = caf::typed_actor<caf::reacts_to<Box<ShardBatch>>, caf::reacts_to<reported_atom, Box<ShardBatch>>>;

// A request on its way through the node actors. Each of them writes only its own part, and only the last to finish
// sends the shard a message, which halves the messages.
struct ShardBatch {
  struct NodePart {
    explicit NodePart(RowId row, std::span<const std::uint64_t> edits = {}) : row(row), edits(edits) {}

    RowId row;
    std::span<const std::uint64_t> edits;  // A part of `edits_by_row`.
    NodeReport report;
    std::vector<std::uint64_t> refused;
  };

  ShardRequest request;
  Shard::Reply reply;
  ShardActor shard;
  std::vector<std::uint64_t> edits_by_row;  // For each edit, `row << 32 | index in request.node_edits`. Sorted.
  std::vector<NodePart> parts;
  std::atomic<std::size_t> unreported = 0;
};

struct NodeState {
  NodeAccount account;

  void receive(const Box<ShardBatch>& batch, std::size_t index) {
    ShardBatch::NodePart& part = batch->parts[index];
    for (const std::uint64_t row_and_place : part.edits) {
      const NodeEdit& edit = batch->request.node_edits[static_cast<std::uint32_t>(row_and_place)];
      if (!account.apply(edit)) part.refused.push_back(edit.number);
    }
    const std::shared_ptr<const CensusQuery>& census = batch->request.census;
    part.report = account.report(census ? std::optional(census->priority) : std::nullopt);
    if (--batch->unreported == 0) caf::anon_send(batch->shard, reported_atom::value, batch);
  }
};

// Its message asks it to apply the edits of the batch's n-th part, and to leave its verdicts and report there.
using NodeActor = SlimActor<NodeState, Box<ShardBatch>, std::size_t>;

struct HelperState {
  static void receive(const Box<std::function<void()>>& job) { (*job)(); }
};

// Runs on a worker that has nothing else to do, so that a slow core does not hold up a batch of scans.
using HelperActor = SlimActor<HelperState, Box<std::function<void()>>>;

// Makes a part for each row that has edits, in order of row.
void divide_by_row(ShardBatch& batch) {
  const std::vector<NodeEdit>& edits = batch.request.node_edits;
  std::vector<std::uint64_t>& order = batch.edits_by_row;
  order.resize(edits.size());
  for (std::size_t i = 0; i < order.size(); ++i) order[i] = std::uint64_t{edits[i].row} << 32U | i;
  if (!std::ranges::is_sorted(order)) std::ranges::sort(order);
  batch.parts.reserve(order.size());
  for (auto first = order.begin(); first != order.end();) {
    const auto row = static_cast<RowId>(*first >> 32U);
    const auto end = std::find_if(first, order.end(), [&](std::uint64_t each) { return each >> 32U != row; });
    batch.parts.emplace_back(row, std::span(first, end));
    first = end;
  }
}

struct ShardState {
  OfferWork offer_work;
  std::optional<ShardTable> table;
  std::vector<NodeActor::Handle> nodes;  // By row.

  // A census also concerns the nodes that have not listed their possible victims yet.
  void add_parts_for_census(ShardBatch& batch) const {
    const auto edited = static_cast<std::ptrdiff_t>(batch.parts.size());
    for (const RowId row : table->rows_without_victims(batch.request.census->priority)) {
      if (!std::ranges::binary_search(batch.parts.begin(), batch.parts.begin() + edited, row, {},
                                      &ShardBatch::NodePart::row))
        batch.parts.emplace_back(row);
    }
  }

  void start(caf::actor_system& system, const Box<ShardBatch>& batch) {
    divide_by_row(*batch);
    if (!batch->parts.empty()) nodes.resize(std::max<std::size_t>(nodes.size(), batch->parts.back().row + 1));
    if (batch->request.census) add_parts_for_census(*batch);
    if (batch->parts.empty()) return finish(*batch);
    batch->unreported = batch->parts.size();
    for (std::size_t i = 0; i < batch->parts.size(); ++i) {
      NodeActor::Handle& node = nodes[batch->parts[i].row];
      if (!node) node = NodeActor::spawn(system);
      caf::anon_send(node, batch, i);
    }
  }

  void finish(ShardBatch& batch) {
    std::vector<std::uint64_t> refused;
    for (ShardBatch::NodePart& part : batch.parts) {
      if (!part.report.exists) nodes[part.row] = nullptr;
      table->set_row(part.row, std::move(part.report));
      refused.insert(refused.end(), part.refused.begin(), part.refused.end());
    }
    absl::StatusOr<ShardReply> reply = table->answer(batch.request, offer_work);
    if (reply.ok()) reply->refused = std::move(refused);
    batch.reply(std::move(reply));
  }
};

ShardActor::behavior_type shard_actor(ShardActor::stateful_pointer<ShardState> self,
                                      const Box<std::vector<Kernel>>& kernels) {
  self->state.table.emplace(*kernels, native_instruction_set());
  if (self->system().scheduler().num_workers() > 1) {
    self->state.offer_work = [helper = HelperActor::spawn(self->system())](std::function<void()> job) {
      caf::anon_send(helper, box(std::move(job)));
    };
  }
  return {[self](const Box<ShardBatch>& batch) { self->state.start(self->system(), batch); },
          [self](reported_atom, const Box<ShardBatch>& batch) { self->state.finish(*batch); }};
}

// The actors end when nothing refers to them.
class LocalShard final : public Shard {
 public:
  explicit LocalShard(ShardActor actor) : actor_(std::move(actor)) {}

  void submit(ShardRequest request, Reply reply) override {
    const Box<ShardBatch> batch{std::make_shared<ShardBatch>()};
    batch->request = std::move(request);
    batch->reply = std::move(reply);
    batch->shard = actor_;
    caf::anon_send(actor_, batch);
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
