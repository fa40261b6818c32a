@0x8cfd17b08ce3d4a1;
# Messages between Berth's processes. framework/scan/shard_messages.h and framework/ledger give their meaning.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("berth::wire");
using Ledger = import "ledger.capnp";
using Shard = import "shard.capnp";

struct Message {
  version @0 :UInt32;
  union {
    hello @1 :Void;
    refusal @2 :Text;
    shardHello @3 :Shard.ShardHello;
    shardCall @4 :Shard.ShardCall;
    shardReply @5 :Shard.ShardReply;
    pull :group {
      replica @6 :Text;
      epoch @7 :UInt64;
      sequence @8 :UInt64;
    }
    batches @9 :List(Ledger.Batch);
    picks :group {
      replica @10 :Text;
      nodeByPod @11 :List(Ledger.Label);
    }
    deal :group {
      pods @12 :List(Text);
      declined @13 :List(Text);
    }
  }
}
