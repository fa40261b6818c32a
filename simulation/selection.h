#pragma once

#include <string>
#include <vector>

#include "simulation/world.h"

// Finds what a user has named. Each function throws an InputError that starts with `flag` and the text, and never
// returns nothing.
namespace berth::simulation {

// A label selector as kubectl takes it, such as "zone=a,pool in (web,db),!gpu", or the name of a node.
std::vector<ObjectId> select_nodes(const World& world, const std::string& flag, const std::string& selector);
ObjectId select_node(const World& world, const std::string& flag, const std::string& name);
// A workload or a pod: KIND/NAME or KIND/NAMESPACE/NAME, with kubectl's spellings of the kind. With an empty `ns`,
// KIND/NAME is the workload in "default", or else the only one of that name.
ObjectId select_workload(const World& world, const std::string& flag, const std::string& name, const std::string& ns);

}  // namespace berth::simulation
