#pragma once

#include <cstdint>
#include <cstdlib>

namespace berth {

// $BERTH_SEEDS asks for a longer run.
inline std::uint64_t seeds_to_run(std::uint64_t usual) {
  const char* wanted = std::getenv("BERTH_SEEDS");
  return wanted != nullptr ? std::stoull(wanted) : usual;
}

}  // namespace berth
