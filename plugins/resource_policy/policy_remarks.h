#pragma once

#include "framework/plugin/explain.h"
#include "plugins/resource_policy/unit_choices.h"

namespace berth {

// Tells `berth explain` what each unit has taken, and why it was passed over.
void add_unit_remarks(const Cluster& cluster, const UnitChoices& choices, const Explanation& explanation,
                      Remarks& remarks);

}  // namespace berth
