#include "kube/client/kind_decoder.h"

#include <absl/strings/numbers.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <utility>

#include "framework/json/selectors.h"
#include "framework/support/input_error.h"
#include "kube/client/server_json.h"
#include "kube/files/limits.h"
#include "kube/manifest/pod_decoder.h"

namespace berth {
namespace {

// In protobuf an event is a frame: a big-endian length, and then a message with the type and the wrapped object.
constexpr std::size_t kFrameHeadBytes = 4;
constexpr std::uint32_t kEventType = 1;
constexpr std::uint32_t kEventObject = 2;
constexpr std::uint32_t kWrappedBytes = 1;

// Keeps what is needed to count its room if it is bound, and to say why it waits if it is not.
PodPtr unreadable_pod(const Field& object, const KubernetesRelease& release, const std::string& cause) {
  auto pod = std::make_shared<Pod>();
  PodShape shape;
  if (!salvage_pod(object, release, cause, shape, *pod))
    spdlog::warn("the requests of pod {}/{} cannot be counted", shape.ns, pod->name);
  pod->shape = std::make_shared<const PodShape>(std::move(shape));
  return pod;
}

}  // namespace

ResourceVersion version_in(const Field& metadata) {
  const std::string_view text = metadata["resourceVersion"].view();
  ResourceVersion version = 0;
  if (!absl::SimpleAtoi({text.data(), text.size()}, &version)) metadata["resourceVersion"].reject("is not a number");
  return version;
}

// No object is so large that its length begins with anything but zero.
bool KindDecoder::is_frame(std::string_view bytes) const { return list_type_ != nullptr && bytes.starts_with('\0'); }

// Zero if the first event is not whole. The first `known_before` bytes have been found not to be a whole one.
std::size_t KindDecoder::length_of_event(std::string_view bytes, std::size_t known_before) const {
  if (!is_frame(bytes)) return bytes.find('\n', known_before) + 1;
  std::size_t length = 0;
  for (const unsigned char byte : bytes.substr(0, kFrameHeadBytes)) length = length << 8U | byte;
  return bytes.size() >= kFrameHeadBytes + length ? kFrameHeadBytes + length : 0;
}

absl::Status KindDecoder::add_watch_bytes(std::string_view bytes, OnEvent on_event, OnBookmark on_bookmark) {
  std::size_t known_before = unfinished_event_.size();
  std::string_view rest = unfinished_event_.append(bytes);
  while (const std::size_t length = length_of_event(rest, std::exchange(known_before, 0))) {
    if (absl::Status status = length == 1 ? absl::OkStatus() : add_event(rest.substr(0, length), on_event, on_bookmark);
        !status.ok())
      return status;
    rest.remove_prefix(length);
  }
  return unfinished_event_.erase(0, unfinished_event_.size() - rest.size()).size() <= kMaxObjectBytes
             ? absl::OkStatus()
             : absl::OutOfRangeError("an event is larger than the limit");
}

absl::Status KindDecoder::add_event(std::string_view bytes, OnEvent on_event, OnBookmark on_bookmark) try {
  std::string_view type;
  const Field object = [&] {
    if (!is_frame(bytes)) {
      const Field event(parse_server_json(parser_, bytes));
      type = event["type"].view();
      return event["object"].present() ? event["object"].detached() : event;
    }
    const std::string_view event = bytes.substr(kFrameHeadBytes);
    type = wire_bytes(event, kEventType);
    return parse_reply(parser_, wire_bytes(wire_bytes(event, kEventObject), kWrappedBytes),
                       type == "ERROR" ? &wire_status_type() : list_type_->find("items"));
  }();
  if (type == "ERROR")
    return {object["code"].int64() == 410 ? absl::StatusCode::kOutOfRange : absl::StatusCode::kUnavailable,
            object["message"].text()};
  if (type == "BOOKMARK") {
    on_bookmark(version_in(object["metadata"]));
  } else {
    on_event(sighting_of(object, type == "DELETED"));
  }
  return absl::OkStatus();
} catch (const InputError& error) {
  return absl::OutOfRangeError(std::string("an event cannot be read: ") + error.what());
}

Sighting KindDecoder::sighting_of(const Field& object, bool deleted) {
  const Field metadata = object["metadata"];
  return {metadata["namespace"].text() + '/' + metadata["name"].text(), metadata["uid"].view(), version_in(metadata),
          deleted, [this, root = object.detached()] { return decode(root); }};
}

std::optional<Object> KindDecoder::decode(const Field& object) try {
  try {
    return decoder_.decode(kind_, object);
  } catch (const InputError& error) {
    const Meta meta = decode_meta(object["metadata"], kind_.namespaced);
    spdlog::warn("cannot read {} {}/{}: {}", kind_.name, meta.ns, meta.name, error.what());
    if (kind_.is<Pod>()) return unreadable_pod(object, decoder_.schema().release, error.what());
    if (!kind_.keeps_unreadable || !kind_.decode) return std::nullopt;
    return kind_.decode(object, meta, true);
  }
} catch (const InputError& error) {
  spdlog::warn("leaving out one of the {}: {}", kind_.resource, error.what());
  return std::nullopt;
}

}  // namespace berth
