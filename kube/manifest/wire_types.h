#pragma once

#include <string_view>

#include "framework/json/wire_member.h"
#include "framework/plugin/schema.h"

namespace berth {

// The layout of a list of pods, or of nodes, with the objects as its "items". Null for any other kind, and if `schema`
// wants something of these objects that only their JSON can give.
const WireMember* wire_list_type(const Schema& schema, const KindInfo& kind);
// The layout of what the server sends in place of an answer.
const WireMember& wire_status_type();

// Kubernetes puts each object in an envelope, which begins with these bytes and has the object as this member.
inline constexpr std::string_view kEnvelopeStart("k8s\0", 4);
inline constexpr std::uint32_t kEnvelopeContents = 2;

}  // namespace berth
