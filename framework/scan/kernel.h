#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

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

// A vectorised score. Shards find it by name, so they need no other part of its plugin.
struct Kernel {
  std::string name;
  std::array<KernelFunction, 2> by_instruction_set{};
  std::size_t fixed_parameters = 0;
  std::size_t parameters_per_resource = 0;

  [[nodiscard]] bool accepts(const KernelCall& call) const {
    return call.parameters.size() == fixed_parameters + parameters_per_resource * call.resources.size();
  }
};

// Compiles Body, an always_inline KernelFunction, for each instruction set.
template <auto Body>
class KernelOf {
 public:
  static Kernel named(std::string name, std::size_t fixed_parameters, std::size_t parameters_per_resource) {
    return {std::move(name), {&baseline, &avx2}, fixed_parameters, parameters_per_resource};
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
