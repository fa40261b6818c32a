#pragma once

#include <string>

#include "framework/io/writes.h"
#include "plugins/volumes/storage.h"

// The two writes with which a scheduler has a claim bound. Each converts to the patch that makes it, which carries the
// object's resourceVersion as its precondition.
namespace berth {

// Writes the volume's claimRef. The volume controller then binds the two.
struct BindVolume {
  Ptr<PersistentVolume> volume;
  Ptr<PersistentVolumeClaim> claim;

  operator ApiWrite() const;  // NOLINT(google-explicit-constructor)
};

// Writes the claim's selected-node annotation. Its class's provisioner then makes a volume that the node can reach.
struct SelectClaimNode {
  Ptr<PersistentVolumeClaim> claim;
  std::string node;

  operator ApiWrite() const;  // NOLINT(google-explicit-constructor)
};

}  // namespace berth
