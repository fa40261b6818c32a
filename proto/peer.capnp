@0x8cfd17b08ce3d4a1;
# Messages between Berth's processes. framework/scan/shard_messages.h and framework/ledger give their meaning.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("berth::wire");
using Ledger = import "ledger.capnp";

struct NodeEdit {
  type @0 :UInt8;
  row @1 :UInt32;
  number @2 :UInt64;
  cpuMillis @3 :Int64;
  memoryBytes @4 :Int64;
  storageBytes @5 :Int64;
  pods @6 :Int64;
  scalars @7 :List(Ledger.Amount);
  paddedCpuMillis @8 :Int64;
  paddedMemoryBytes @9 :Int64;
  unchecked @10 :UInt64;
}

struct Cell {
  id @0 :UInt32;
  value @1 :Int32;
}

struct ColumnEdit {
  type @0 :UInt8;
  column @1 :UInt32;
  values @2 :List(Cell);
}

struct KernelCall {
  kernel @0 :Text;
  resources @1 :List(Text);
  parameters @2 :List(Float64);
  weight @3 :Int32;
}

struct Scan {
  room @0 :List(Ledger.Amount);
  rejectBy @1 :List(UInt32);
  groupBy @2 :List(UInt32);
  scoreBy @3 :List(Cell);
  kernels @4 :List(KernelCall);
  rowsPerGroup @5 :UInt32;
}

struct RankedRow {
  rank @0 :UInt64;
  row @1 :UInt32;
}

struct GroupAnswer {
  count @0 :UInt32;
  best @1 :List(RankedRow);
}

struct Message {
  version @0 :UInt32;
  union {
    hello @1 :Void;
    refusal @2 :Text;
    shardCall :group {
      session @3 :UInt64;
      number @4 :UInt64;
      nodeEdits @5 :List(NodeEdit);
      columnEdits @6 :List(ColumnEdit);
      scans @7 :List(Scan);
    }
    shardReply :group {
      refused @8 :List(UInt64);
      answers @9 :List(List(GroupAnswer));
    }
    pull :group {
      replica @10 :Text;
      epoch @11 :UInt64;
      sequence @12 :UInt64;
    }
    batches @13 :List(Ledger.Batch);
    proposals :group {
      replica @14 :Text;
      nodeByPod @15 :List(Ledger.Label);
    }
    deal :group {
      pods @16 :List(Text);
      declined @17 :List(Text);
    }
  }
}
