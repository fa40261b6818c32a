#pragma once

#include "framework/plugin/explain.h"
#include "plugins/resource_policy/unit_choices.h"

namespace berth {

// Tells `berth explain` what each unit has taken, and why it was passed over.
void add_unit_remarks(const Cluster& cluster, const UnitChoices& choices, const Explanation& explanation,
                      Remarks& remarks);

// The units of higher tiers than the chosen one, each with why the pod did not go there: "on-demand (at its cap)".
std::string units_passed_over(const UnitChoices& choices, UnitId chosen);

}  // namespace berth
