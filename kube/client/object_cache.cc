#include "kube/client/object_cache.h"

#include <absl/hash/hash.h>
#include <spdlog/spdlog.h>

#include <memory>

#include "framework/json/selectors.h"
#include "framework/support/input_error.h"
#include "kube/files/limits.h"
#include "kube/manifest/pod_decoder.h"

namespace berth {
namespace {

// Most updates of a node are heartbeats, which scheduling does not read.
bool is_alike(const KindInfo& kind, const Object& before, const Object& after) {
  if (const Node* node = object_as<Node>(&before)) return *node == *object_as<Node>(&after);
  return kind.is_alike && kind.is_alike(std::get<AnyObject>(before), std::get<AnyObject>(after));
}

PodPtr unreadable_pod(const Field& object, const std::string& cause) {
  auto pod = std::make_shared<Pod>();
  PodShape shape;
  if (!salvage_pod(object, cause, shape, *pod))
    spdlog::warn("the requests of pod {}/{} cannot be counted", shape.ns, pod->name);
  pod->shape = std::make_shared<const PodShape>(std::move(shape));
  return pod;
}

}  // namespace

std::optional<Object> ObjectCache::decode(const Field& object, const std::string& key) {
  try {
    return decoder_.decode(kind_, object);
  } catch (const InputError& error) {
    spdlog::warn("cannot read {} {}: {}", kind_.name, key, error.what());
    if (kind_.is<Pod>()) return unreadable_pod(object, error.what());
    if (!kind_.keeps_unreadable) return std::nullopt;
    return kind_.decode(object, decode_meta(object["metadata"], kind_.namespaced), true);
  }
}

void ObjectCache::update(const Field& object, bool deleted) {
  const Field metadata = object["metadata"];
  const std::string key = metadata["namespace"].text() + '/' + metadata["name"].text();
  const std::size_t uid = absl::HashOf(metadata["uid"].view());
  const std::size_t version = absl::HashOf(metadata["resourceVersion"].view());
  auto known = known_.find(key);
  if (known != known_.end() && (deleted || known->second.uid != uid)) {
    changes_.push_back({std::move(known->second.object), true});
    known_.erase(std::exchange(known, known_.end()));
  }
  if (known != known_.end()) known->second.list = list_;
  if (deleted || (known != known_.end() && std::exchange(known->second.version, version) == version)) return;
  std::optional<Object> decoded = decode(object, key);
  if (!decoded || (known != known_.end() && is_alike(kind_, known->second.object, *decoded))) return;
  known_[key] = {*decoded, uid, version, list_};
  changes_.push_back({std::move(*decoded)});
}

absl::StatusOr<std::string> ObjectCache::add_page(std::string_view json) try {
  const Field page(parse_json(parser_, json));
  resource_version_ = page["metadata"]["resourceVersion"].required_text();
  page["items"].for_each([&](const Field& item) { update(Field(item.raw()), false); });
  return page["metadata"]["continue"].text();
} catch (const InputError& error) {
  return absl::DataLossError(error.what());
}

void ObjectCache::end_list() {
  parser_ = simdjson::dom::parser();  // It has grown to the size of a page.
  absl::erase_if(known_, [&](const auto& entry) {
    if (entry.second.list != list_) changes_.push_back({entry.second.object, true});
    return entry.second.list != list_;
  });
}

absl::Status ObjectCache::add_event(std::string_view line) try {
  const Field event(parse_json(parser_, line));
  const std::string_view type = event["type"].view();
  const Field object(event["object"].present() ? event["object"].raw() : event.raw());
  // 504 is the answer to a version from the future, as after a restore.
  if (type == "ERROR")
    return {object["code"].int64() == 410 || object["code"].int64() == 504 ? absl::StatusCode::kOutOfRange
                                                                           : absl::StatusCode::kUnavailable,
            object["message"].text()};
  std::string version = object["metadata"]["resourceVersion"].required_text();
  if (type != "BOOKMARK") update(object, type == "DELETED");
  resource_version_ = std::move(version);
  return absl::OkStatus();
} catch (const InputError& error) {
  return absl::OutOfRangeError(std::string("a watch event: ") + error.what());
}

absl::Status ObjectCache::add_watch_bytes(std::string_view bytes) {
  for (std::size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    unfinished_line_.append(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
    if (absl::Status status = unfinished_line_.empty() ? absl::OkStatus() : add_event(unfinished_line_); !status.ok())
      return status;
    unfinished_line_.clear();
  }
  return unfinished_line_.append(bytes).size() <= kMaxObjectBytes
             ? absl::OkStatus()
             : absl::OutOfRangeError("a watch event is larger than the limit");
}

}  // namespace berth
