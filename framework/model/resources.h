#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace berth {

inline constexpr std::string_view kCpu = "cpu";
inline constexpr std::string_view kMemory = "memory";
inline constexpr std::string_view kEphemeralStorage = "ephemeral-storage";
inline constexpr std::string_view kPods = "pods";

// Millicores for cpu, whole units for the rest. Sums wrap instead of overflowing, so subtracting undoes adding.
struct Resources {
  std::int64_t cpu_millis = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t storage_bytes = 0;
  std::int64_t pods = 0;                                      // It is 1 in a pod's own requests.
  std::vector<std::pair<std::string, std::int64_t>> scalars;  // Extended resources and huge pages: sorted, no zeros.

  [[nodiscard]] std::int64_t get(std::string_view name) const {
    if (name == kCpu) return cpu_millis;
    if (name == kMemory) return memory_bytes;
    if (name == kPods) return pods;
    if (name == kEphemeralStorage) return storage_bytes;
    for (const auto& [scalar, amount] : scalars) {
      if (scalar == name) return amount;
    }
    return 0;
  }
  void set(std::string_view name, std::int64_t amount);
  Resources& operator+=(const Resources& other);
  Resources& operator-=(const Resources& other);
  bool operator==(const Resources&) const = default;

  // Calls visit(name, amount) for each amount that is not zero.
  template <class Visit>
  void for_each(Visit&& visit) const {
    if (pods != 0) visit(kPods, pods);
    if (cpu_millis != 0) visit(kCpu, cpu_millis);
    if (memory_bytes != 0) visit(kMemory, memory_bytes);
    if (storage_bytes != 0) visit(kEphemeralStorage, storage_bytes);
    for (const auto& [name, amount] : scalars) visit(std::string_view(name), amount);
  }
};

// As a quantity, exactly: "1500m", "2Gi".
std::string format_amount(std::string_view resource, std::int64_t amount);

// Requests as scoring sees them: a container that names no cpu or memory counts 100m and 200 MiB.
struct PaddedRequests {
  std::int64_t cpu_millis = 0;
  std::int64_t memory_bytes = 0;

  PaddedRequests& operator+=(const PaddedRequests& other);
  PaddedRequests& operator-=(const PaddedRequests& other);
  bool operator==(const PaddedRequests&) const = default;
};

// A pod's needs, after init containers, sidecars, pod-level requests, resizes and overhead are worked in.
struct Demand {
  Resources requests;
  PaddedRequests padded_when_placed;    // What the pod adds to its node.
  PaddedRequests padded_when_incoming;  // What the pod is scored with. Differs only with pod-level requests.

  bool operator==(const Demand&) const = default;
};

}  // namespace berth
