#pragma once

#include <string_view>

#include "simulation/input/record_decoder.h"

// What a loader makes of an object whose kind the decoder does not read.
namespace berth::simulation {

// Whether no API server that Berth supports could serve the kind in this version.
bool is_mistyped(const RecordDecoder& decoder, std::string_view api_version, std::string_view kind);
// Whether the decoder reads the kind in another version.
bool is_other_version(const RecordDecoder& decoder, std::string_view api_version, std::string_view kind);
// What a result assumes by leaving the object out. Empty if it has no bearing on pods, or if it is neither applied
// nor from a manifest, so that its pods are in the input already.
std::string_view assumption_about(const Field& object, std::string_view kind, bool is_applied);

}  // namespace berth::simulation
