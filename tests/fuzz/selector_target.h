#pragma once

#include <simdjson.h>

#include <string_view>

#include "framework/support/check.h"
#include "plugins/devices/catalog.h"
#include "plugins/devices/cel/program.h"
#include "plugins/devices/decoders.h"

namespace berth {

// Any expression ends within its cost, and gives the same result each time. Expressions come from JSON, so they are
// valid UTF-8.
inline void fuzz_selector(std::string_view text) {
  if (!simdjson::validate_utf8(text.data(), text.size())) return;
  static const cel::Value device = [] {
    simdjson::dom::parser parser;
    const Field given(parse_json(parser, R"({"capacity": {"memory": {"value": "80Gi"}},
        "attributes": {"index": {"int": 3}, "healthy": {"bool": true}, "productName": {"string": "H100 80GB"},
                       "driverVersion": {"version": "570.86.15-rc.1"}, "example.com/numaNode": {"int": 0}}})"));
    return devices::Description(devices::decode_facts(given, "gpu.example.com"), 0).value();
  }();
  const cel::Program program(text, {"device", {"driver", "attributes", "capacity"}});
  const auto [value, cost] = program.evaluate(device);
  BERTH_CHECK(cost <= cel::kMaxCost && (program.refusal().empty() || value.is_error()));
  BERTH_CHECK(cel::to_text(value) == cel::to_text(program.evaluate(device).value));
}

}  // namespace berth
