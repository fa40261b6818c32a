#include "plugins/devices/protobuf.h"

#include <cstdint>

namespace berth::devices::protobuf {
namespace {

enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

void append_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  out += static_cast<char>(value);
}

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// How many more bytes belong to a field whose tag has been taken.
std::optional<std::uint64_t> take_length(std::string_view& bytes, std::uint64_t type) {
  if (type == kFixed32 || type == kFixed64) return type == kFixed32 ? 4 : 8;
  if (type == kDelimited) return take_varint(bytes);
  return type == kVarint && take_varint(bytes) ? std::optional<std::uint64_t>(0) : std::nullopt;
}

}  // namespace

std::string field(unsigned number, std::string_view contents) {
  std::string out;
  append_varint(out, number << 3U | kDelimited);
  append_varint(out, contents.size());
  return out.append(contents);
}

std::optional<Split> split(std::string_view message, unsigned number) {
  Split parts;
  while (!message.empty()) {
    const char* begin = message.data();
    const std::optional<std::uint64_t> tag = take_varint(message);
    const std::optional<std::uint64_t> length = tag ? take_length(message, *tag & 7U) : std::nullopt;
    if (!length || *length > message.size()) return std::nullopt;
    if (*tag >> 3U == number) {
      parts.taken.append(message.substr(0, *length));
    } else {
      parts.rest.append(begin, message.data() + *length);
    }
    message.remove_prefix(*length);
  }
  return parts;
}

std::string edit_object(std::string_view encoded,
                        const std::function<std::optional<std::string>(std::string_view)>& edit) {
  constexpr std::string_view kMagic("k8s\0", 4);
  constexpr unsigned kRawObject = 2;
  const std::optional<Split> envelope =
      encoded.starts_with(kMagic) ? split(encoded.substr(kMagic.size()), kRawObject) : std::nullopt;
  const std::optional<std::string> edited = envelope ? edit(envelope->taken) : std::nullopt;
  return edited ? std::string(kMagic) + envelope->rest + field(kRawObject, *edited) : "";
}

}  // namespace berth::devices::protobuf
