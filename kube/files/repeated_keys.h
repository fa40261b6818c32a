#pragma once

#include <simdjson.h>

#include <optional>
#include <string>
#include <vector>

#include "kube/files/documents.h"

namespace berth {

// If a map within `value`, which starts at `line`, has a key twice: the same JSON with only the later values, with
// those keys appended to `found`.
std::optional<std::string> without_repeated_keys(simdjson::dom::element value, std::size_t line,
                                                 std::vector<RepeatedKey>& found);

}  // namespace berth
