#pragma once

// Cap'n Proto 0.9 relies on reversed comparisons that clang 16 does not find. The linter and the fuzzers need these.
#ifdef __clang__
#include <kj/string.h>

namespace kj {
inline bool operator==(const char* a, const StringPtr& b) { return b.operator==(StringPtr(a)); }
inline bool operator!=(const char* a, const StringPtr& b) { return b.operator!=(StringPtr(a)); }
}  // namespace kj
#endif
