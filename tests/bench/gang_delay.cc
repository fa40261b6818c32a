// Prints how much of the scheduler's CPU time passes before an ordinary pod gets its node, when it comes just after
// gangs have. The cluster has 5,000 nodes in racks of 20, and each line has the median of five runs.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <functional>
#include <string>
#include <vector>

#include "tests/unit/gangs/gang_rig.h"

namespace berth::gangs {
namespace {

constexpr int kRacks = 250;
constexpr int kNodesInARack = 20;
constexpr std::int64_t kMemberMillis = 3000;

using Step = std::function<void(GangRig&)>;

// Three pods on each node leave room for the ordinary pod alone.
void fill(GangRig& gangs) {
  const PodShape shape = ending(make_shape(1300, "filler"));
  const PodPtr filler = make_pod("", shape);
  for (int node = 0; node < kRacks * kNodesInARack; ++node) {
    for (int i = 0; i < 3; ++i) {
      gangs.rig.put(edited(filler, [&](Pod& pod) {
        pod.name = pod.uid = fmt::format("filler-{}-{}", node, i);
        pod.node_name = fmt::format("r{}-{}", node / kNodesInARack, node % kNodesInARack);
      }));
    }
  }
}

Step rack_gangs(int count, std::int32_t priority) {
  return [=](GangRig& gangs) {
    for (int i = 0; i < count; ++i) {
      const std::string name = fmt::format("job{}", i);
      gangs.rig.put(make_group(name, 16, require_rack));
      const PodPtr member = make_pod("", member_shape(name, kMemberMillis, priority));
      for (int rank = 0; rank < 16; ++rank)
        gangs.rig.put(edited(member, [&](Pod& pod) {
          pod.name = pod.uid = fmt::format("{}-{}", name, rank);
          pod.created = gangs.rig.now;
        }));
    }
  };
}

Step unlike_members(std::int32_t priority) {
  return [=](GangRig& gangs) {
    gangs.rig.put(make_group("job", 2000));
    for (int i = 0; i < 2000; ++i) gangs.add_members(member_shape("job", kMemberMillis - i, priority), 1, i);
  };
}

void end_a_pod(GangRig& gangs) {
  gangs.pass(std::chrono::seconds(11));
  gangs.end_pod("filler-0-0");
}

double milliseconds_of_delay(const std::vector<Step>& steps) {
  GangRig gangs;
  for (int rack = 0; rack < kRacks; ++rack) gangs.add_nodes(fmt::format("r{}", rack), kNodesInARack);
  gangs.add_pod("first", make_shape(10));
  for (const Step& step : steps) {
    gangs.rig.settle();
    gangs.rig.sent.clear();
    gangs.rig.decisions.clear();
    step(gangs);
  }
  gangs.add_pod("ordinary", make_shape(10));
  const std::clock_t began = std::clock();
  while (gangs.rig.node_of("ordinary").empty()) {
    gangs.rig.scheduler.run(gangs.rig.now, 1);
    // Only so many Bindings may be unanswered.
    for (Rig::Sent& each : std::exchange(gangs.rig.sent, {})) {
      if (std::holds_alternative<BindPod>(each.write)) each.done(absl::OkStatus());
    }
  }
  return 1000.0 * static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
}

void report(const char* what, const std::vector<Step>& steps) {
  std::vector<double> runs(5);
  std::ranges::generate(runs, [&] { return milliseconds_of_delay(steps); });
  std::ranges::sort(runs);
  fmt::print("{}\t{:.0f}\n", what, runs[runs.size() / 2]);
  std::fflush(stdout);
}

}  // namespace
}  // namespace berth::gangs

int main() {
  using namespace berth::gangs;  // NOLINT(google-build-using-namespace)
  report("500 rack gangs of 16 come to a full cluster", {fill, rack_gangs(500, 0)});
  report("They wait, and a pod ends", {fill, rack_gangs(500, 0), end_a_pod});
  report("One rack gang of 16 preempts", {fill, rack_gangs(1, 10)});
  report("50 rack gangs of 16 preempt", {fill, rack_gangs(50, 10)});
  report("2,000 unlike members come to an empty cluster", {unlike_members(0)});
  report("They come to a full one", {fill, unlike_members(0)});
  report("They preempt", {fill, unlike_members(10)});
}
