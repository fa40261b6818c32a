#include "proto/peer_messages.h"

#include <absl/status/status.h>
#include <kj/debug.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "framework/scan/shard_table.h"
#include "proto/conversions.h"
#include "proto/peer.capnp.h"

namespace berth {
namespace {

const auto write_cell = [](wire::Cell::Builder out, const std::pair<std::uint32_t, std::int32_t>& cell) {
  out.setId(cell.first);
  out.setValue(cell.second);
};

const auto read_cell = [](wire::Cell::Reader in) { return std::pair(in.getId(), in.getValue()); };
const auto same = [](auto value) { return value; };

void write_node_edit(wire::NodeEdit::Builder out, const NodeEdit& edit) {
  out.setType(static_cast<std::uint8_t>(edit.type));
  out.setRow(edit.row);
  out.setNumber(edit.number);
  out.setCpuMillis(edit.amounts.cpu_millis);
  out.setMemoryBytes(edit.amounts.memory_bytes);
  out.setStorageBytes(edit.amounts.storage_bytes);
  out.setPods(edit.amounts.pods);
  if (!edit.amounts.scalars.empty())
    write_list(out.initScalars(edit.amounts.scalars.size()), edit.amounts.scalars, write_amount);
  out.setPaddedCpuMillis(edit.padded.cpu_millis);
  out.setPaddedMemoryBytes(edit.padded.memory_bytes);
  out.setUnchecked(edit.unchecked);
}

NodeEdit read_node_edit(wire::NodeEdit::Reader in) {
  KJ_REQUIRE(in.getType() <= static_cast<std::uint8_t>(NodeEdit::Type::kNominees) &&
             in.getRow() < ShardTable::kMaxRows);
  NodeEdit edit{static_cast<NodeEdit::Type>(in.getType()),
                in.getRow(),
                in.getNumber(),
                {in.getCpuMillis(), in.getMemoryBytes(), in.getStorageBytes(), in.getPods()},
                {in.getPaddedCpuMillis(), in.getPaddedMemoryBytes()},
                in.getUnchecked()};
  for (const auto& [name, amount] : read_list(in.getScalars(), read_amount)) edit.amounts.set(name, amount);
  return edit;
}

void write_column_edit(wire::ColumnEdit::Builder out, const ColumnEdit& edit) {
  out.setType(static_cast<std::uint8_t>(edit.type));
  out.setColumn(edit.column);
  write_list(out.initValues(edit.values.size()), edit.values, write_cell);
}

ColumnEdit read_column_edit(wire::ColumnEdit::Reader in) {
  KJ_REQUIRE(in.getType() <= static_cast<std::uint8_t>(ColumnEdit::Type::kDrop));
  return {static_cast<ColumnEdit::Type>(in.getType()), in.getColumn(), read_list(in.getValues(), read_cell)};
}

void write_scan(wire::Scan::Builder out, const ShardRequest::Scan& scan) {
  const Query& query = *scan.query;
  write_list(out.initRoom(query.room.size()), query.room, write_amount);
  write_values(out.initRejectBy(query.reject_by.size()), query.reject_by);
  write_values(out.initGroupBy(query.group_by.size()), query.group_by);
  write_list(out.initScoreBy(query.score_by.size()), query.score_by, write_cell);
  write_list(out.initKernels(query.kernels.size()), query.kernels,
             [](wire::KernelCall::Builder each, const KernelCall& call) {
               each.setKernel(call.kernel);
               write_values(each.initResources(call.resources.size()), call.resources);
               write_values(each.initParameters(call.parameters.size()), call.parameters);
               each.setWeight(call.weight);
             });
  out.setRowsPerGroup(scan.rows_per_group);
}

KernelCall read_kernel_call(wire::KernelCall::Reader in) {
  return {text_of(in.getKernel()), read_list(in.getResources(), text_of), read_list(in.getParameters(), same),
          in.getWeight()};
}

ShardRequest::Scan read_scan(wire::Scan::Reader in) {
  Query query{read_list(in.getRoom(), read_amount), read_list(in.getRejectBy(), same), read_list(in.getGroupBy(), same),
              read_list(in.getScoreBy(), read_cell), read_list(in.getKernels(), read_kernel_call)};
  return {std::make_shared<const Query>(std::move(query)), in.getRowsPerGroup()};
}

void write_group(wire::GroupAnswer::Builder out, const GroupAnswer& group) {
  out.setCount(group.count);
  write_list(out.initBest(group.best.size()), group.best, [](wire::RankedRow::Builder each, const RankedRow& row) {
    each.setRank(row.rank);
    each.setRow(row.row);
  });
}

GroupAnswer read_group(wire::GroupAnswer::Reader in) {
  GroupAnswer group{in.getCount(), read_list(in.getBest(), [](wire::RankedRow::Reader each) {
                      return RankedRow{each.getRank(), each.getRow()};
                    })};
  KJ_REQUIRE(!group.best.empty() && group.best.size() <= group.count &&
             std::ranges::is_sorted(group.best, std::greater<>(), &RankedRow::rank));
  return group;
}

struct Writer {
  wire::Message::Builder out;

  void operator()(const Hello& /*hello*/) { out.setHello(); }
  void operator()(const Refusal& refusal) { out.setRefusal(refusal.cause); }
  void operator()(const ShardCall& call) {
    auto group = out.initShardCall();
    const auto& [node_edits, column_edits, scans] = call.request;
    group.setSession(call.session);
    group.setNumber(call.number);
    write_list(group.initNodeEdits(node_edits.size()), node_edits, write_node_edit);
    write_list(group.initColumnEdits(column_edits.size()), column_edits, write_column_edit);
    write_list(group.initScans(scans.size()), scans, write_scan);
  }
  void operator()(const ShardReply& reply) {
    auto group = out.initShardReply();
    write_values(group.initRefused(reply.refused.size()), reply.refused);
    auto answers = group.initAnswers(reply.answers.size());
    for (unsigned i = 0; i < answers.size(); ++i)
      write_list(answers.init(i, reply.answers[i].size()), reply.answers[i], write_group);
  }
  void operator()(const LedgerPull& pull) {
    auto group = out.initPull();
    group.setReplica(pull.replica);
    group.setEpoch(pull.position.epoch);
    group.setSequence(pull.position.sequence);
  }
  void operator()(const LedgerBatches& batches) {
    write_list(out.initBatches(batches.size()), batches,
               [](wire::Batch::Builder each, const BatchPtr& batch) { write_batch(each, *batch); });
  }
  void operator()(const Proposals& proposals) {
    auto group = out.initProposals();
    group.setReplica(proposals.replica);
    write_list(group.initNodeByPod(proposals.node_by_pod.size()), proposals.node_by_pod, write_label);
  }
  void operator()(const Deal& deal) {
    auto group = out.initDeal();
    write_values(group.initPods(deal.pods.size()), deal.pods);
    write_values(group.initDeclined(deal.declined.size()), deal.declined);
  }
};

PeerMessage read_message(wire::Message::Reader in) {
  KJ_REQUIRE(in.getVersion() == kPeerVersion, "the peer speaks another version of the protocol", in.getVersion());
  switch (in.which()) {
    case wire::Message::HELLO:
      return Hello{};
    case wire::Message::REFUSAL:
      return Refusal{text_of(in.getRefusal())};
    case wire::Message::SHARD_CALL: {
      const auto call = in.getShardCall();
      return ShardCall{call.getSession(),
                       call.getNumber(),
                       {read_list(call.getNodeEdits(), read_node_edit),
                        read_list(call.getColumnEdits(), read_column_edit), read_list(call.getScans(), read_scan)}};
    }
    case wire::Message::SHARD_REPLY:
      return ShardReply{
          read_list(in.getShardReply().getRefused(), same),
          read_list(in.getShardReply().getAnswers(), [](auto groups) { return read_list(groups, read_group); })};
    case wire::Message::PULL:
      return LedgerPull{text_of(in.getPull().getReplica()), {in.getPull().getEpoch(), in.getPull().getSequence()}};
    case wire::Message::BATCHES:
      return read_list(in.getBatches(),
                       [](wire::Batch::Reader each) { return std::make_shared<const LedgerBatch>(read_batch(each)); });
    case wire::Message::PROPOSALS:
      return Proposals{text_of(in.getProposals().getReplica()),
                       read_list(in.getProposals().getNodeByPod(), read_label)};
    case wire::Message::DEAL:
      return Deal{read_list(in.getDeal().getPods(), text_of), read_list(in.getDeal().getDeclined(), text_of)};
  }
  KJ_FAIL_REQUIRE("an unknown kind of message");
}

}  // namespace

std::string encode_message(const PeerMessage& message) {
  return to_bytes<wire::Message>([&](wire::Message::Builder out) {
    out.setVersion(kPeerVersion);
    std::visit(Writer{out}, message);
  });
}

absl::StatusOr<PeerMessage> decode_message(std::string_view bytes) {
  if (bytes.size() > kMaxPeerMessageBytes) return absl::ResourceExhaustedError("a message is larger than the limit");
  return from_bytes<wire::Message>(bytes, read_message);
}

}  // namespace berth
