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

absl::Status KindDecoder::add_watch_bytes(std::string_view bytes, OnEvent on_event, OnBookmark on_bookmark) {
  for (std::size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    unfinished_line_.append(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
    if (absl::Status status =
            unfinished_line_.empty() ? absl::OkStatus() : add_event(unfinished_line_, on_event, on_bookmark);
        !status.ok())
      return status;
    unfinished_line_.clear();
  }
  return unfinished_line_.append(bytes).size() <= kMaxObjectBytes
             ? absl::OkStatus()
             : absl::OutOfRangeError("an event is larger than the limit");
}

absl::Status KindDecoder::add_event(std::string_view line, OnEvent on_event, OnBookmark on_bookmark) try {
  const Field event(parse_server_json(parser_, line));
  const std::string_view type = event["type"].view();
  const Field object(event["object"].present() ? event["object"].raw() : event.raw());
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
          deleted, [this, raw = object.raw()] { return decode(Field(raw)); }};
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
