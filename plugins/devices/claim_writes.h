#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/io/writes.h"
#include "plugins/devices/allocation.h"
#include "plugins/devices/model.h"

// The API requests that change claims. Each that changes a stored claim has its UID and version as preconditions.
namespace berth::devices {

// A claim's opaque parameters are compared byte for byte, and a JSON patch makes the server write them anew. If they
// were stored with spaces, it then refuses its own change, and only protobuf gets through.
enum class Encoding : std::uint8_t { kJson, kProtobuf };

// Empty text removes the annotation; protobuf leaves it empty.
ApiWrite annotate_claim(const ResourceClaim& claim, std::string_view key, const std::string& value, bool adds_finalizer,
                        Encoding encoding);
ApiWrite set_consumers(const ResourceClaim& claim, const std::vector<Consumer>& consumers, Encoding encoding);
ApiWrite set_allocation(const ResourceClaim& claim, const NewAllocation& allocation, Time now,
                        const std::vector<Consumer>& consumers);
ApiWrite clear_status(const ResourceClaim& claim);
ApiWrite remove_finalizer(const ResourceClaim& claim);
ApiWrite delete_claim(const ResourceClaim& claim);
// The claim for a pod's extended resources, with the requests that `allocation` meets, the finalizer and the intent.
ApiWrite create_extended_claim(const Pod& pod, const ResourceClaim& claim, const Allocation& allocation,
                               const Intent& intent);
// Tells the kubelet which requests of that claim stand for which container's resources.
ApiWrite set_extended_status(const Pod& pod, const std::string& claim_name,
                             const std::vector<ClaimSpec::Mapping>& mappings);

}  // namespace berth::devices
