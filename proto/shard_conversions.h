#pragma once

#include "proto/peer_messages.h"
#include "proto/shard.capnp.h"

// For proto/'s own files. A reader throws kj::Exception if a value is out of range or missing.
namespace berth {

void write_shard_hello(wire::ShardHello::Builder out, const ShardHello& hello);
ShardHello read_shard_hello(wire::ShardHello::Reader in);
void write_shard_call(wire::ShardCall::Builder out, const ShardCall& call);
ShardCall read_shard_call(wire::ShardCall::Reader in);
void write_shard_reply(wire::ShardReply::Builder out, const ShardReply& reply);
ShardReply read_shard_reply(wire::ShardReply::Reader in);

}  // namespace berth
