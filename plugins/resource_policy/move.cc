#include "plugins/resource_policy/move.h"

#include <nlohmann/json.hpp>

#include "framework/json/field.h"
#include "framework/json/json_text.h"
#include "framework/support/input_error.h"

namespace berth {

std::string MoveRecord::encode() const {
  const nlohmann::json record = {{"namespace", ns},
                                 {"policy", policy},
                                 {"pod", pod},
                                 {"uid", pod_uid},
                                 {"workload", workload},
                                 {"fromNode", from_node},
                                 {"fromUnit", from_unit},
                                 {"toNode", to_node},
                                 {"toUnit", to_unit},
                                 {"wasOverCap", was_over_cap},
                                 {"readyBefore", ready_before},
                                 {"began", format_time(began)},
                                 {"clusterWide", is_cluster_wide}};
  return json_text(record);
}

std::optional<MoveRecord> MoveRecord::decode(const std::string& text) try {
  simdjson::dom::parser parser;
  const Field record(parse_json(parser, text));
  return MoveRecord{record["namespace"].text(),     record["policy"].text(),       record["pod"].text(),
                    record["uid"].required_text(),  record["workload"].text(),     record["fromNode"].text(),
                    record["fromUnit"].text(),      record["toNode"].text(),       record["toUnit"].text(),
                    record["wasOverCap"].boolean(), record["readyBefore"].int64(), record["began"].time({}),
                    record["clusterWide"].boolean()};
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace berth
