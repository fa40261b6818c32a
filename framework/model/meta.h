#pragma once

#include <string>

#include "framework/model/labels.h"
#include "framework/model/time.h"

namespace berth {

// The metadata of every kind but Pod and Node, which are so numerous that they keep only the fields that they need.
struct Meta {
  std::string ns;  // Empty for cluster-scoped kinds.
  std::string name;
  std::string uid;
  std::string resource_version;
  std::int64_t generation = 0;
  Time created{};
  Labels labels;
  Labels annotations;
  bool terminating = false;
  // If not empty, why the rest of the object could not be decoded. Keep its pods waiting, and say this.
  std::string unreadable;

  [[nodiscard]] std::string key() const { return ns.empty() ? name : ns + '/' + name; }
  bool operator==(const Meta&) const = default;
};

}  // namespace berth
