#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "framework/config/config.h"

// Where kube-scheduler's idea of a valid configuration differs from Berth's. An operator may take one file from
// kube-scheduler to Berth and back, so Berth accepts what kube-scheduler does, and warns of what it would not.
namespace berth {

// Removes what kube-scheduler ignores, or what only its older releases had, and adds a warning for each.
void drop_leftovers(SchedulerConfig& config);

// One message for each part of the file that kube-scheduler v1.34 would refuse, Berth's own plugins aside.
std::vector<std::string> refused_by_kube_scheduler(const SchedulerConfig& config);

// The plugins that the configuration enables by name and kube-scheduler lacks, sorted.
std::vector<std::string> plugins_unknown_to_kube_scheduler(const SchedulerConfig& config);

}  // namespace berth
