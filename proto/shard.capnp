@0xd3b1f0a47c92e655;
# Messages between a scheduler and a shard process. framework/scan/shard_messages.h gives their meaning.
# Long lists have plain numbers, which are read and written several times faster than structs.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("berth::wire");
using Ledger = import "ledger.capnp";

struct ShardHello {
  plugins @0 :List(Text);
  kernels @1 :List(Text);
}

struct Resources {
  cpuMillis @0 :Int64;
  memoryBytes @1 :Int64;
  storageBytes @2 :Int64;
  pods @3 :Int64;
  scalars @4 :List(Ledger.Amount);
}

struct Taint {
  key @0 :Text;
  value @1 :Text;
  effect @2 :UInt8;
}

struct Node {
  name @0 :Text;
  labels @1 :List(Ledger.Label);
  taints @2 :List(Taint);
  unschedulable @3 :Bool;
  allocatable @4 :Resources;
}

struct HostPort {
  ip @0 :Text;
  protocol @1 :Text;
  port @2 :Int32;
}

struct PodClaims {
  ports @0 :List(HostPort);
  attachments @1 :List(Ledger.Label);  # Driver and volume.
  attachLimits @2 :List(Ledger.Amount);
}

struct PodRecord {
  priority @0 :Int32;
  budget @1 :UInt32;
  started @2 :Int64;  # Ticks of Time.
  paddedCpuMillis @3 :Int64;
  paddedMemoryBytes @4 :Int64;
  requests @5 :Resources;
  claims @6 :PodClaims;
}

struct NodeEdit {
  type @0 :UInt8;
  checksHostPorts @1 :Bool;
  checksAttachLimits @2 :Bool;
  row @3 :UInt32;
  number @4 :UInt64;
  podId @5 :UInt64;
  uncheckedRequests @6 :UInt64;
  node @7 :Node;
  pod @8 :PodRecord;
}

struct Toleration {
  key @0 :Text;
  value @1 :Text;
  anyValue @2 :Bool;
  effect @3 :UInt8;
  comparison @4 :UInt8;
}

struct Requirement {
  key @0 :Text;
  op @1 :UInt8;
  values @2 :List(Text);
}

struct NodeTerm {
  expressions @0 :List(Requirement);
  fields @1 :List(Requirement);
  weight @2 :Int32;  # Only for preferred affinity.
}

struct LabelSelector {
  requirements @0 :List(Requirement);
  absent @1 :Bool;
}

struct NodeKernelCall {
  kernel @0 :Text;
  tolerations @1 :List(Toleration);
  nodeSelector @2 :List(Ledger.Label);
  required @3 :List(NodeTerm);  # A list that is not set differs from an empty one.
  preferred @4 :List(NodeTerm);
  selectorLists @5 :List(List(LabelSelector));
}

struct Cell {
  id @0 :UInt32;
  value @1 :Int32;
}

struct ColumnEdit {
  type @0 :UInt8;
  column @1 :UInt32;
  rows @2 :List(UInt32);
  values @3 :List(Int32);  # Goes with rows.
  call @4 :NodeKernelCall;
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

struct CensusQuery {
  room @0 :List(Ledger.Amount);
  columns @1 :List(UInt32);
  priority @2 :Int32;
  exhaustedBudgets @3 :Data;
  offersPerClass @4 :UInt32;
}

struct ShardCall {
  session @0 :UInt64;
  number @1 :UInt64;
  nodeEdits @2 :List(NodeEdit);
  columnEdits @3 :List(ColumnEdit);
  scans @4 :List(Scan);
  census @5 :CensusQuery;
}

struct ScanAnswer {
  counts @0 :List(UInt32);
  listed @1 :List(UInt32);  # Goes with counts.
  keys @2 :List(Int32);
  ranks @3 :List(UInt64);
  rows @4 :List(UInt32);  # Goes with ranks.
}

struct CensusAnswer {
  classes @0 :List(UInt32);  # Four numbers for each: its sample, count, number of offers and outlook.
  keys @1 :List(Int32);
  offers @2 :List(Int64);  # Seven numbers for each: its row, its rank, and the members of its Harm.
  mostFree @3 :List(Int64);
}

struct ShardReply {
  refused @0 :List(UInt64);
  answers @1 :List(ScanAnswer);
  census @2 :CensusAnswer;
}
