#pragma once

namespace berth {
[[noreturn]] void check_failed(const char* condition, const char* file, int line);
}

// Guards against bugs in Berth, never against bad input. Stays on in releases.
#define BERTH_CHECK(condition) ((condition) ? void(0) : ::berth::check_failed(#condition, __FILE__, __LINE__))
