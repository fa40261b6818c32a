#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/plugin/explain.h"

// The wording that several plugins share in what they tell `berth explain`.
namespace berth {

// As kubectl's --selector spells them: "pool=web", "zone in (a, b)", "!spot".
std::string selector_text(const Requirement& requirement);
std::string selector_text(const LabelSelector& selector);
// "a, b, c and 12 more"
std::string first_few(const std::vector<std::string>& items);
// "zone=a", or "no label zone".
std::string label_text(const Node& node, const std::string& key);

// The requirements that the node fails, of the term that it comes closest to. None if it matches.
std::vector<Requirement> unmet_requirements(const NodeSelector& selector, const Node& node);
// "has zone=a, but the pod needs zone=b", with `who` in place of "the pod".
std::string mismatch_text(const Requirement& requirement, const Node& node, const std::string& who);
// "no node has pool=wbe; values: db, web". Nothing if some node meets the requirement.
std::optional<std::string> unmet_everywhere(const Cluster& cluster, const Requirement& requirement);

}  // namespace berth
