#pragma once

#include <string_view>
#include <vector>

#include "cli/json_writer.h"
#include "simulation/questions.h"

namespace berth {

// Members that `simulate` and `capacity` both print.
void add_pending(JsonWriter& writer, std::string_view name, const std::vector<simulation::Outcome::Pending>& pending);
void add_remarks(JsonWriter& writer, std::string_view name, const std::vector<simulation::History::Remark>& remarks);
void add_troubles(JsonWriter& writer, const simulation::Troubles& troubles);

// As `simulate -o json` and its page have it.
JsonWriter::Json scenario_json(const simulation::Questions::Scenario& scenario);

}  // namespace berth
