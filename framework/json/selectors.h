#pragma once

#include <optional>

#include "framework/json/field.h"
#include "framework/model/meta.h"
#include "framework/model/pod.h"

namespace berth {

// An absent selector selects nothing.
LabelSelector decode_label_selector(const Field& selector);
NodeSelectorTerm decode_node_term(const Field& term);
std::optional<NodeSelector> decode_node_selector(const Field& selector);
TaintEffect decode_effect(const Field& effect);
Toleration decode_toleration(const Field& item);
ControllerRef decode_controller(const Field& metadata);
Meta decode_meta(const Field& metadata, bool namespaced);

}  // namespace berth
