@0xe5451bd2bbff57e1;
# The stored format. Fields may be added; a change of meaning needs a new kLedgerFormat and a migration.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("berth::wire");

struct Amount {
  name @0 :Text;
  value @1 :Int64;  # Millicores for cpu, whole units otherwise.
}

struct Label {
  key @0 :Text;
  value @1 :Text;
}

struct Header {
  format @0 :UInt32;
  cluster @1 :Text;
  epoch @2 :UInt64;
  sequence @3 :UInt64;
  lostHistory @4 :Bool;
}

struct Grant {
  podUid @0 :Text;
  pod @1 :Text;
  resourceVersion @2 :Text;
  node @3 :Text;
  requests @4 :List(Amount);
  unused @5 :List(Label);  # Stored grants may have the pod's labels here, which nothing reads.
  holds @6 :List(Amount);  # Named by their keys. Since format 2.
}

struct BoundPod {
  podUid @0 :Text;
  pod @1 :Text;
  holds @2 :List(Amount);
}

# Format 1 had these in place of bound pods.
struct Member {
  policy @0 :Text;
  podUid @1 :Text;
  pod @2 :Text;
  group @3 :Text;
  unit @4 :Text;
  requests @5 :List(Amount);
}

# Sent to standbys, and never stored.
struct Batch {
  epoch @0 :UInt64;
  sequence @1 :UInt64;
  replacesAll @2 :Bool;
  settled @3 :List(Text);
  grants @4 :List(Grant);
  departed @5 :List(Text);
  boundPods @6 :List(BoundPod);
  erased @7 :List(Text);
  records @8 :List(Label);
}
