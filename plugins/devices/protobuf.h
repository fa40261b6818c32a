#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Just enough of protobuf's wire format to change a few fields of a Kubernetes object and keep all other bytes.
// A field that is appended to a message replaces a scalar, extends a list or map, and is merged into a message.
namespace berth::devices::protobuf {

// A string or an embedded message.
std::string field(unsigned number, std::string_view contents);

struct Split {
  std::string taken;  // The contents of each occurrence of the field, one after another.
  std::string rest;   // The message without them.
};

// Nothing if the message is malformed.
std::optional<Split> split(std::string_view message, unsigned number);

// Applies `edit` to the object inside Kubernetes' envelope. Empty if that is malformed, or if `edit` gives nothing.
std::string edit_object(std::string_view encoded,
                        const std::function<std::optional<std::string>(std::string_view)>& edit);

}  // namespace berth::devices::protobuf
