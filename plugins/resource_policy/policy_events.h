#pragma once

#include <string>
#include <utility>

#include "framework/io/writes.h"
#include "plugins/resource_policy/policy.h"

namespace berth {

inline RecordEvent warning_about(const ResourcePolicy& policy, std::string reason, std::string action,
                                 std::string note) {
  return {std::string(kPolicyApiVersion),
          policy.kind(),
          policy.ns,
          policy.name,
          policy.uid,
          true,
          std::move(reason),
          std::move(action),
          std::move(note)};
}

}  // namespace berth
