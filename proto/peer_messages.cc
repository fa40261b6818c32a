#include "proto/peer_messages.h"

#include <absl/status/status.h>
#include <kj/debug.h>

#include <memory>
#include <utility>

#include "proto/conversions.h"
#include "proto/peer.capnp.h"
#include "proto/shard_conversions.h"

namespace berth {
namespace {

struct Writer {
  wire::Message::Builder out;

  void operator()(const Hello& /*hello*/) { out.setHello(); }
  void operator()(const Refusal& refusal) { out.setRefusal(refusal.cause); }
  void operator()(const ShardHello& hello) { write_shard_hello(out.initShardHello(), hello); }
  void operator()(const ShardCall& call) { write_shard_call(out.initShardCall(), call); }
  void operator()(const ShardReply& reply) { write_shard_reply(out.initShardReply(), reply); }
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
  void operator()(const Picks& picks) {
    auto group = out.initPicks();
    group.setReplica(picks.replica);
    write_list(group.initNodeByPod(picks.node_by_pod.size()), picks.node_by_pod, write_label);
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
    case wire::Message::SHARD_HELLO:
      return read_shard_hello(in.getShardHello());
    case wire::Message::SHARD_CALL:
      return read_shard_call(in.getShardCall());
    case wire::Message::SHARD_REPLY:
      return read_shard_reply(in.getShardReply());
    case wire::Message::PULL:
      return LedgerPull{text_of(in.getPull().getReplica()), {in.getPull().getEpoch(), in.getPull().getSequence()}};
    case wire::Message::BATCHES:
      return read_list(in.getBatches(),
                       [](wire::Batch::Reader each) { return std::make_shared<const LedgerBatch>(read_batch(each)); });
    case wire::Message::PICKS:
      return Picks{text_of(in.getPicks().getReplica()), read_list(in.getPicks().getNodeByPod(), read_label)};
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
