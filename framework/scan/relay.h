#pragma once

#include <cstddef>
#include <functional>

namespace berth {

// Offers a job to another thread, which may start it late or never.
using Recruit = std::function<void(std::function<void()>)>;

// Calls run(lane, step) for every lane and step, and returns when all have ended. A lane's steps run in order. The
// lanes take turns, so those at one step find its data in the cache. A recruit runs lanes side by side with the caller.
void run_relay(std::size_t lanes, std::size_t steps, const std::function<void(std::size_t, std::size_t)>& run,
               const Recruit& recruit);

}  // namespace berth
