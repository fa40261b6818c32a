#pragma once

#include <string>

#include "framework/model/meta.h"

namespace berth {

// Stands in a live cluster's view for a kind that the API server does not have at all, as opposed to one that has no
// objects or may not be read. Only kinds that are `optional` and `may_be_forbidden` get one.
struct UnservedKind : Meta {
  static std::string name_for(const std::string& api_version, const std::string& resource) {
    return api_version + '/' + resource;
  }
};

}  // namespace berth
