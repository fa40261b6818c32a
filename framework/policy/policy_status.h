#pragma once

#include <span>

#include "framework/policy/policy_index.h"

namespace berth {

// `pending` are the policy's pods that have no node yet.
PolicyStatus status_of(const PolicyIndex& index, const PolicyBook& book, std::span<const PodPtr> pending, Time now);

}  // namespace berth
