#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "framework/json/field.h"
#include "plugins/devices/model.h"

// Each fills in all but the metadata, on any thread, and throws InputError. What was decoded before a fault stays, so
// an unreadable slice keeps its place and an unreadable claim keeps its devices.
namespace berth::devices {

void decode_class(const Field& object, DeviceClass& decoded);
void decode_slice(const Field& object, ResourceSlice& decoded);
void decode_taint_rule(const Field& object, DeviceTaintRule& decoded);
void decode_claim(const Field& object, ResourceClaim& decoded);
void decode_template(const Field& object, ResourceClaimTemplate& decoded);

// The path of a member that is set and is not among `names`, or else empty. Such a member may change what the object
// allows, so no decoder may ignore one.
std::string unknown_member(const Field& object, std::initializer_list<std::string_view> names);

// A map of names to quantities or, with `member`, to objects that have one. None may be negative.
Amounts decode_amounts(const Field& map, std::string_view member = {});
// Of a device, or of a result that lists them. Null if there are none.
Ptr<BindingConditions> decode_binding_conditions(const Field& owner);
Ptr<Facts> decode_facts(const Field& device, const std::string& driver);

}  // namespace berth::devices
