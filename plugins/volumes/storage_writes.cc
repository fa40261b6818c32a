#include "plugins/volumes/storage_writes.h"

#include "framework/json/json_text.h"

namespace berth {

BindVolume::operator ApiWrite() const {
  const std::string reference = R"({"apiVersion":"v1","kind":"PersistentVolumeClaim","namespace":)" +
                                json_string(claim->ns) + R"(,"name":)" + json_string(claim->name) + R"(,"uid":)" +
                                json_string(claim->uid) + "}";
  return {.target = {"v1", "persistentvolumes", "", volume->name},
          .body = R"({"metadata":{"annotations":{"pv.kubernetes.io/bound-by-controller":"yes"}},"spec":{"claimRef":)" +
                  reference + "}}",
          .resource_version = volume->resource_version,
          .blocks_binding = true};
}

SelectClaimNode::operator ApiWrite() const {
  return {.target = {"v1", "persistentvolumeclaims", claim->ns, claim->name},
          .body = R"({"metadata":{"annotations":{)" + json_string(kSelectedNodeAnnotation) + ":" + json_string(node) +
                  "}}}",
          .resource_version = claim->resource_version,
          .blocks_binding = true};
}

}  // namespace berth
