#include "plugins/volumes/storage_writes.h"

#include <nlohmann/json.hpp>

#include "framework/json/json_text.h"

namespace berth {

BindVolume::operator ApiWrite() const {
  nlohmann::json patch;
  patch["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"] = "yes";
  patch["spec"]["claimRef"] = {{"apiVersion", "v1"},
                               {"kind", "PersistentVolumeClaim"},
                               {"namespace", claim->ns},
                               {"name", claim->name},
                               {"uid", claim->uid}};
  return {.target = {"v1", "persistentvolumes", "", volume->name},
          .body = json_text(patch),
          .resource_version = volume->resource_version,
          .blocks_binding = true};
}

SelectClaimNode::operator ApiWrite() const {
  return {.target = {"v1", "persistentvolumeclaims", claim->ns, claim->name},
          .body = json_text({{"metadata", {{"annotations", {{kSelectedNodeAnnotation, node}}}}}}),
          .resource_version = claim->resource_version,
          .blocks_binding = true};
}

}  // namespace berth
