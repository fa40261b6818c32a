#pragma once

#include <nlohmann/json.hpp>
#include <protozero/pbf_writer.hpp>

#include <chrono>
#include <cstdint>
#include <string>
#include <tuple>

#include "framework/model/objects.h"
#include "kube/manifest/wire_types.h"

namespace berth {

inline std::string wire_field(std::uint32_t number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_string(number, bytes);
  return message;
}

// The members of `value` that `type` lists, as an API server encodes them.
inline std::string wire_encoding(const nlohmann::json& value, const WireMember& type) {
  using enum WireMember::Type;
  if (type.type == kText) return value;
  if (type.type == kQuantity) return wire_field(1, value.is_string() ? value.get<std::string>() : value.dump());
  std::string message;
  if (type.type == kTime) {
    const Time time = parse_time(value.get<std::string>()).value_or(Time());
    protozero::pbf_writer(message).add_int64(1, time.time_since_epoch() / std::chrono::seconds(1));
  }
  for (const WireMember& member : type.members) {
    const auto found = value.find(member.name);
    if (found == value.end() || found->is_null()) continue;
    std::string encoded;
    if (member.type == kNumber || member.type == kBoolean) {
      protozero::pbf_writer(encoded).add_int64(member.number,
                                               found->is_boolean() ? found->get<int>() : found->get<std::int64_t>());
    } else if (member.form == WireMember::Form::kOne) {
      encoded = wire_field(member.number, wire_encoding(*found, member));
    } else {
      for (const auto& entry : found->items()) {
        const std::string item = wire_encoding(entry.value(), member);
        encoded +=
            wire_field(member.number, found->is_array() ? item : wire_field(1, entry.key()) + wire_field(2, item));
      }
    }
    message += member.inside != 0 ? wire_field(member.inside, encoded) : encoded;
  }
  return message;
}

inline std::string in_envelope(const std::string& message) {
  return std::string(kEnvelopeStart) + wire_field(1, "kind") + wire_field(kEnvelopeContents, message) +
         wire_field(3, "");
}

inline std::string watch_frame(const std::string& type, const std::string& message) {
  const std::string event = wire_field(1, type) + wire_field(2, wire_field(1, in_envelope(message)));
  std::string frame;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) frame += static_cast<char>(event.size() >> shift);
  return frame + event;
}

// Whether two pods or two nodes are equal in all but the JSON that they keep.
inline bool are_decoded_alike(const Object& a, const Object& b) {
  if (const Node* node = object_as<Node>(&a)) {
    Node other = *object_as<Node>(&b);
    other.json = node->json;
    return *node == other;
  }
  const auto members = [](const Pod& pod) {
    const PendingCondition pending = pod.pending ? *pod.pending : PendingCondition();
    return std::tuple(*pod.shape, pod.name, pod.uid, pod.resource_version, pod.generation, pod.created, pod.started,
                      pod.node_name, pod.nominated_node, pod.annotations, pod.scheduling_gates, pending, pending.since,
                      pod.terminating, pod.finished, pod.preempted, pod.fields, pod.ready);
  };
  return members(*object_as<Pod>(&a)) == members(*object_as<Pod>(&b));
}

}  // namespace berth
