#include "plugins/volumes/claim_binder.h"

#include <absl/status/status.h>

#include <string_view>
#include <utility>

#include "plugins/volumes/claims.h"
#include "plugins/volumes/storage_writes.h"
#include "plugins/volumes/volume_matcher.h"

namespace berth {
namespace {

std::string claim_subject(const std::string& ns, const std::string& name) { return "claim " + ns + '/' + name; }
std::string volume_subject(const std::string& name) { return "volume " + name; }
std::string node_subject(const std::string& name) { return "node " + name; }

Status binding_error(std::string_view why) { return Status::error("binding volumes: " + std::string(why)); }

}  // namespace

void ClaimBinder::Wait::finish(Status status) {
  if (done) std::exchange(done, nullptr)(std::move(status));
}

std::vector<std::string> ClaimBinder::subjects_of(const Wait& wait) {
  std::vector<std::string> subjects = {node_subject(wait.promises.front().node)};
  for (const VolumePromise& promise : wait.promises) {
    subjects.push_back(claim_subject(promise.claim->ns, promise.claim->name));
    if (promise.volume) subjects.push_back(volume_subject(promise.volume->name));
  }
  return subjects;
}

void ClaimBinder::bind(Handle& handle, const std::string& pod_uid, std::vector<VolumePromise> promises,
                       Duration timeout, Done done) {
  forget(pod_uid);
  const auto wait = by_pod_[pod_uid] = std::make_shared<Wait>(Wait{std::move(promises), std::move(done)});
  for (const std::string& subject : subjects_of(*wait)) by_subject_[subject].push_back(wait);
  const auto fail = [weak = std::weak_ptr(wait)](std::string_view why) {
    if (const auto held = weak.lock()) held->finish(binding_error(why));
  };
  const auto written = [fail](const absl::Status& outcome) {
    if (!outcome.ok()) fail(std::string(outcome.message()));
  };
  for (const auto& [claim, volume, node] : wait->promises) {
    if (volume && !volume->claim) handle.write(BindVolume{volume, claim}, written);
    if (!volume && !claim->annotations.contains(kSelectedNodeAnnotation))
      handle.write(SelectClaimNode{claim, node}, written);
  }
  handle.at(handle.now() + timeout, [fail] { fail("timed out waiting for the claims to be bound"); });
  check(*wait);
}

void ClaimBinder::forget(const std::string& pod_uid) {
  const auto wait = by_pod_.extract(pod_uid);
  if (!wait) return;
  for (const std::string& subject : subjects_of(*wait.mapped())) {
    std::erase(by_subject_[subject], wait.mapped());
    if (by_subject_[subject].empty()) by_subject_.erase(subject);
  }
}

void ClaimBinder::node_changed(const NodeInfo& info, const Node* before) {
  if (!info.node) check_waits_on(node_subject(before->name));
}

void ClaimBinder::object_changed(const Object* before, const Object* after) {
  if (by_subject_.empty()) return;
  const Object* object = after != nullptr ? after : before;
  if (const auto* claim = object_as<PersistentVolumeClaim>(object)) {
    check_waits_on(claim_subject(claim->ns, claim->name));
  } else if (const auto* volume = object_as<PersistentVolume>(object)) {
    check_waits_on(volume_subject(volume->name));
    // A provisioned volume may be seen after its claim has been bound to it.
    if (volume->claim) check_waits_on(claim_subject(volume->claim->ns, volume->claim->name));
  }
}

void ClaimBinder::check_waits_on(const std::string& subject) {
  const auto waits = by_subject_.find(subject);
  if (waits == by_subject_.end()) return;
  for (const std::shared_ptr<Wait>& wait : std::vector(waits->second)) check(*wait);
}

void ClaimBinder::check(Wait& wait) const {
  bool kept = true;
  for (const VolumePromise& promise : wait.promises) {
    const Status status = progress_of(promise);
    if (status.failed()) return wait.finish(binding_error(status.message()));
    kept &= status.ok();
  }
  if (kept) wait.finish(Status::success());
}

// Wait until the promise is kept, or an error once it cannot be.
Status ClaimBinder::progress_of(const VolumePromise& promise) const {
  const auto claim = cluster_.get<PersistentVolumeClaim>(promise.claim->ns, promise.claim->name);
  const NodeInfo* node = cluster_.find_node(promise.node);
  if (!claim || node == nullptr) return Status::error("the node or claim " + promise.claim->key() + " is gone");
  if (is_bound(*claim)) {
    const auto volume = cluster_.get<PersistentVolume>("", claim->volume_name);
    if (!volume) return Status::wait();
    if (const Status readable = check_readable("persistentvolume", volume.get()); !readable.ok())
      return Status::error(readable.message());
    return BoundVolume(volume.get()).is_usable_on(*node, node_volumes_)
               ? Status::success()
               : Status::error("volume " + volume->name + " is out of the node's reach");
  }
  if (promise.volume) {
    const auto volume = cluster_.get<PersistentVolume>("", promise.volume->name);
    const bool taken =
        !volume || (volume->claim && (volume->claim->ns != claim->ns || volume->claim->name != claim->name));
    return taken ? Status::error("volume " + promise.volume->name + " is no longer available") : Status::wait();
  }
  // A provisioner that gives up removes the annotation.
  const std::string* selected = claim->annotations.find(kSelectedNodeAnnotation);
  if (claim->resource_version == promise.claim->resource_version || (selected != nullptr && *selected == promise.node))
    return Status::wait();
  return Status::error("provisioning failed for PVC \"" + claim->name + "\"");
}

}  // namespace berth
