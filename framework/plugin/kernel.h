#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "framework/model/pod.h"

namespace berth {

enum class InstructionSet : std::uint8_t { kBaseline, kAvx2 };

// The best that this processor has.
InstructionSet native_instruction_set();

// Amounts in columns are whole numbers up to this, so a hundredfold sum of two is exact in a double. Larger ones
// are judged a node at a time.
inline constexpr std::int64_t kMaxColumnAmount = std::int64_t{1} << 45;
inline constexpr std::size_t kMaxRunRows = 256;

// One resource over a run of rows.
struct ResourceRun {
  const double* allocatable = nullptr;
  const double* requested = nullptr;
  const double* padded = nullptr;  // PaddedRequests for cpu and memory; `requested` for the rest.
};

// Adds `weight` times a score of 0..100 to each of `rows` totals, at most kMaxRunRows.
using KernelFunction = void (*)(std::span<const ResourceRun> resources, std::span<const double> parameters,
                                std::int32_t weight, std::size_t rows, std::int32_t* totals);

struct KernelCall {
  std::string kernel;
  std::vector<std::string> resources;
  std::vector<double> parameters;
  std::int32_t weight = 1;  // Set by the Planner.

  bool operator==(const KernelCall&) const = default;
};

// Both ends included.
struct ParameterRange {
  double lowest = 0;
  double highest = 0;
};

// What a pod asks of a Node by itself.
struct NodeRules {
  std::vector<Toleration> tolerations;
  Labels node_selector;
  NodeAffinity affinity;
  // Selectors of the Node's labels that come from other objects, such as the pod's volumes or its policy.
  std::vector<std::vector<LabelSelector>> selector_lists;
};

// Judges one Node. It runs on any thread and in shard processes, so it must read nothing but its arguments, and of the
// Node only the name, labels, taints, cordon and allocatable amounts. It must not return the lowest int32.
using NodeFunction = std::int32_t (*)(const NodeRules& rules, const Node& node);

// The part of a plugin that runs in the shards, which find it by name: a vectorised score, or else a NodeFunction.
struct Kernel {
  std::string name;
  std::array<KernelFunction, 2> by_instruction_set{};
  // Calls come from other processes too. The function must give a score of 0..100 for any values in these ranges.
  std::vector<ParameterRange> fixed_parameters;
  std::vector<ParameterRange> parameters_per_resource;
  NodeFunction of_node = nullptr;

  static Kernel for_nodes(std::string name, NodeFunction function) {
    return {.name = std::move(name), .of_node = function};
  }
  [[nodiscard]] bool accepts(const KernelCall& call) const;
};

// Compiles Body, an always_inline KernelFunction, for each instruction set.
template <auto Body>
class KernelOf {
 public:
  static Kernel named(std::string name, std::vector<ParameterRange> fixed, std::vector<ParameterRange> per_resource) {
    return {std::move(name), {&baseline, &avx2}, std::move(fixed), std::move(per_resource)};
  }

 private:
  static void baseline(std::span<const ResourceRun> resources, std::span<const double> parameters, std::int32_t weight,
                       std::size_t rows, std::int32_t* totals) {
    Body(resources, parameters, weight, rows, totals);
  }
#ifdef __x86_64__
  [[gnu::target("avx2")]]
#endif
  static void
  avx2(std::span<const ResourceRun> resources, std::span<const double> parameters, std::int32_t weight,
       std::size_t rows, std::int32_t* totals) {
    Body(resources, parameters, weight, rows, totals);
  }
};

}  // namespace berth
