#pragma once

#include <string>
#include <utility>
#include <vector>

#include "framework/io/writes.h"
#include "framework/model/pod.h"

namespace berth {

// A set of changes that the scheduler makes all together or not at all. Hand it to Handle::apply, or return it from a
// GroupPlugin. A proposal either binds pods or makes room for pods: it cannot have both placements and evictions,
// since a placement must fit now and an eviction cannot be taken back.
struct Proposal {
  // A pending pod of this scheduler, to be bound to the node. The pods are checked with their filters, but not with
  // extenders, and reserved in this order. If one then fails in Permit or PreBind, all are rolled back. Otherwise they
  // go to the ledger as one batch. Their Bindings are separate requests, so one of those can still fail alone.
  struct Placement {
    PodPtr pod;
    std::string node;
  };
  // Keeps room on the node for a pod, against pods of the same or lower priority. The pod need not exist yet: give it
  // a UID of its own, and release the room yourself. A nomination lives in this process only. A pod of higher priority
  // may displace it, and Cluster::find_nominee says whether it still stands.
  struct Nomination {
    PodPtr pod;
    std::string node;  // Empty text releases the pod's nomination.
    // Normally the pod must fit once the proposal's victims have gone, and its nominatedNodeName is written. With
    // this set, it waits for other pods to end by themselves: nothing is checked, and nothing is written, so that
    // autoscalers still see a pod that needs a node.
    bool waits_for_room = false;
  };
  // Takes a pod off its node, and with it the dependants that VictimPlugins name. A pod that is only reserved goes back
  // to the queue. A failed request is repeated for as long as the room is wanted. If several pods are to go, the ledger
  // records them first, and a successor finishes the work.
  struct Eviction {
    PodPtr victim;
    PodPtr preemptor;  // May be null with `honours_budgets`.
    std::string node;  // Where the preemptor is to go.
    // Normally the victim is marked with DisruptionTarget and deleted, whatever its disruption budget, and its
    // dependants must have a lower priority than the preemptor. With this set, all go through the Eviction API.
    bool honours_budgets = false;
    std::string reason;  // May be empty. A sentence for the victim's event.
    // May be null. If set, the request is sent only once and this is given its outcome, or kCancelled if the eviction
    // ends without one, as it does when the preemptor has lost its nomination.
    WriteDone done;
  };

  std::vector<Placement> placements;
  std::vector<Nomination> nominations;
  std::vector<Eviction> evictions;
  // Keys and values for Handle::records(). They are committed before any of the Bindings or evictions is sent, and stay
  // until their plugin erases them, even if the pods fail in Permit or PreBind.
  std::vector<std::pair<std::string, std::string>> records;
};

}  // namespace berth
