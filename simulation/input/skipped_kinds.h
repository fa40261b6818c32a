#pragma once

#include <string_view>

#include "simulation/input/record_decoder.h"

// What a loader makes of an object whose kind the decoder does not read.
namespace berth::simulation {

// Whether no API server that Berth supports could serve the kind in this version.
bool is_mistyped(const RecordDecoder& decoder, std::string_view api_version, std::string_view kind);
// Whether the decoder reads the kind in another version.
bool is_other_version(const RecordDecoder& decoder, std::string_view api_version, std::string_view kind);
// At any depth, as custom kinds keep their pod templates.
bool holds_containers(simdjson::dom::element value);
bool is_autoscaler(std::string_view kind);
// Whether the object may make pods that the input does not hold.
bool may_make_pods(const Field& object, bool is_custom, bool is_applied);

}  // namespace berth::simulation
