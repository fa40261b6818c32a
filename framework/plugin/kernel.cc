#include "framework/plugin/kernel.h"

namespace berth {

InstructionSet native_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return InstructionSet::kAvx2;
#endif
  return InstructionSet::kBaseline;
}

bool Kernel::accepts(const KernelCall& call) const {
  if (of_node != nullptr) return false;
  if (call.parameters.size() != fixed_parameters.size() + parameters_per_resource.size() * call.resources.size())
    return false;
  auto parameter = call.parameters.begin();
  const auto holds_next = [&](const ParameterRange& range) {
    const double value = *parameter++;
    return value >= range.lowest && value <= range.highest;
  };
  bool valid = true;
  for (const ParameterRange& range : fixed_parameters) valid &= holds_next(range);
  while (parameter != call.parameters.end()) {
    for (const ParameterRange& range : parameters_per_resource) valid &= holds_next(range);
  }
  return valid;
}

}  // namespace berth
