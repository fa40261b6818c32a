#pragma once

#include <cstddef>
#include <functional>

namespace berth {

// Offers a job to another thread, which may start it late or never.
using OfferWork = std::function<void(std::function<void()>)>;

// Calls run(task, step) for every task and step, and returns when all calls have ended. A task's steps run in order.
// The tasks take turns, so that those at one step find its data in the cache. A thread that takes up the offer runs
// tasks beside the caller, which never waits for that thread to start.
void share_work(std::size_t tasks, std::size_t steps, const std::function<void(std::size_t, std::size_t)>& run,
                const OfferWork& offer);

}  // namespace berth
