#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"

namespace berth {

// A volume that takes one of a node's attachment slots. Pods that name the same volume share the slot.
struct Attachment {
  std::string driver;
  std::string volume;

  auto operator<=>(const Attachment&) const = default;
};

// Tells the node actors about attachments, which only a plugin can work out. The plugin fills it in from its
// constructor, through cluster.index<AttachmentSource>(), and asks for NodeCheck::kAttachLimits in its plan.
struct AttachmentSource final : ClusterIndex {
  explicit AttachmentSource(const Cluster& /*cluster*/) {}

  // Asked for each placed pod that has volumes.
  std::function<std::vector<Attachment>(const Pod&)> attachments_of;
  // Nothing if the driver has no limit on the node.
  std::function<std::optional<std::int64_t>(const NodeInfo&, const std::string& driver)> limit_of;
  // Set by the scheduler if it has node actors. The plugin calls it when a placed pod's attachments have changed, as
  // they do when its claim is bound.
  std::function<void(const Pod&, const NodeInfo&)> resend;
};

}  // namespace berth
