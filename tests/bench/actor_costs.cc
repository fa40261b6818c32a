// Prints what a node actor costs as one of CAF's event-based actors that replies, and as Berth has it. Each of 200,000
// actors gets one message in each of five rounds, in batches as a shard sends them.
#include <sys/resource.h>

#include <atomic>
#include <cstdio>
#include <ctime>
#include <future>
#include <string_view>
#include <vector>

#include "actors/box.h"
#include "actors/slim_actor.h"

namespace {

constexpr std::size_t kActors = 200'000;
constexpr std::size_t kBatch = 2000;
constexpr int kRounds = 5;

struct Batch {
  std::atomic<std::size_t> left = kBatch;
  std::promise<void> done;
  caf::actor collector;  // If set, each node sends it a reply, and it does the counting.
};
using BatchBox = berth::Box<Batch>;

void count(const BatchBox& batch) {
  if (--batch->left == 0) batch->done.set_value();
}

struct NodeState {
  static void receive(const BatchBox& batch) {
    batch->collector ? caf::anon_send(batch->collector, batch) : count(batch);
  }
};

caf::behavior event_based_node() { return {&NodeState::receive}; }
caf::behavior collector() { return {&count}; }

double peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: actor-costs slim|event-based counter|replies\n", stderr);
    return 2;
  }
  caf::actor_system_config config;
  config.set("scheduler.policy", caf::atom("sharing"));
  config.set("scheduler.max-threads", 1);
  caf::actor_system system(config);
  const bool is_slim = std::string_view(argv[1]) == "slim";
  const caf::actor replies_to = std::string_view(argv[2]) == "replies" ? system.spawn(collector) : caf::actor();
  const double bytes_before = peak_bytes();
  std::vector<caf::actor> nodes(kActors);
  for (caf::actor& node : nodes) {
    node = is_slim ? caf::actor_cast<caf::actor>(berth::SlimActor<NodeState, BatchBox>::spawn(system))
                   : system.spawn<caf::lazy_init>(event_based_node);
  }
  const caf::actor shard = system.spawn([&nodes]() -> caf::behavior {
    return {[&nodes](const BatchBox& batch, std::size_t first) {
      for (std::size_t i = first; i < first + kBatch; ++i) caf::anon_send(nodes[i], batch);
    }};
  });
  const std::clock_t began = std::clock();
  for (std::size_t sent = 0; sent < kRounds * kActors; sent += kBatch) {
    const BatchBox batch{std::make_shared<Batch>()};
    batch->collector = replies_to;
    caf::anon_send(shard, batch, sent % kActors);
    batch->done.get_future().wait();
  }
  const double micros = 1e6 * static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC / (kRounds * kActors);
  std::printf("%.0f bytes a node, %.2f µs a message\n", (peak_bytes() - bytes_before) / kActors, micros);
  return 0;
}
