#include "kube/client/live_cluster.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <variant>

#include "framework/support/input_error.h"
#include "kube/client/server_json.h"
#include "kube/client/write_requests.h"

namespace berth {
namespace {

Time wall_clock() { return std::chrono::system_clock::now(); }

// The result calls `done` when it has itself been called `count` times, on any threads.
std::function<void()> after_calls(std::size_t count, std::function<void()> done) {
  return [left = std::make_shared<std::atomic<std::size_t>>(count), done = std::move(done)] {
    if (--*left == 0) done();
  };
}

}  // namespace

LiveCluster::LiveCluster(ApiClient& api, const std::string& host_name, Schema schema)
    : api_(api), schema_(std::move(schema)), events_(api, host_name) {
  const KindWatcher::Options options{
      .deliver = [this](std::vector<Change> changes) { listener_->on_changes(std::move(changes)); },
      .own_pod = own_namespace() + '/' + host_name};
  for (const KindInfo& kind : schema_.kinds)
    watchers_.push_back(std::make_unique<KindWatcher>(api.connection(), schema_, kind, options));
}

void LiveCluster::start(BackendListener& listener) {
  listener_ = &listener;
  const auto one_listed = after_calls(watchers_.size(), [&listener] { listener.on_synced(); });
  for (const auto& watcher : watchers_) watcher->when_listed(one_listed);
  for (const auto& watcher : watchers_) threads_.emplace_back(&KindWatcher::run, watcher.get());
}

void LiveCluster::catch_up(std::function<void()> done) {
  const auto one_done = after_calls(watchers_.size(), std::move(done));
  for (const auto& watcher : watchers_) watcher->catch_up(one_done);
}

std::vector<const KindInfo*> LiveCluster::kinds_from_cache() const {
  std::vector<const KindInfo*> kinds;
  for (const auto& watcher : watchers_) {
    if (watcher->has_used_cached_list()) kinds.push_back(&watcher->kind());
  }
  return kinds;
}

void LiveCluster::catch_up_with(const std::vector<const KindInfo*>& kinds, const std::function<void()>& done) {
  const auto one_done = after_calls(kinds.size(), done);
  for (const auto& watcher : watchers_) {
    if (std::ranges::count(kinds, &watcher->kind()) != 0) watcher->catch_up(one_done);
  }
}

void LiveCluster::stop() {
  for (const auto& watcher : watchers_) watcher->stop();
  threads_.clear();
  api_.stop();
}

void LiveCluster::finish(std::uint64_t request_id, const std::string& path, absl::Status status) {
  if (!status.ok()) {
    const bool is_routine = absl::IsAborted(status) || absl::IsNotFound(status) || absl::IsCancelled(status);
    const bool warns = !is_routine && wall_clock() > warned_at_.load() + std::chrono::seconds(1);
    if (warns) warned_at_ = wall_clock();
    spdlog::log(warns ? spdlog::level::warn : spdlog::level::debug, "writing {}: {}", path,
                std::string(status.message()));
  }
  if (request_id != 0) listener_->on_results({{request_id, std::move(status)}});
}

void LiveCluster::send(std::uint64_t request_id, const ApiRequest& request, std::function<void()> on_success) {
  api_.send(request, [this, request_id, path = request.path, on_success = std::move(on_success)](ApiResponse response) {
    if (response.status.ok() && on_success) on_success();
    finish(request_id, path, std::move(response.status));
  });
}

void LiveCluster::evict(std::uint64_t request_id, const EvictPod& eviction) {
  const ApiRequest mark = request_for(eviction, wall_clock());
  api_.send(mark, [this, request_id, eviction, path = mark.path](ApiResponse response) {
    if (!response.status.ok()) return finish(request_id, path, std::move(response.status));
    send(request_id, deletion_of(*eviction.victim), [this, eviction] { events_.preempted(eviction, wall_clock()); });
  });
}

void LiveCluster::read_phase(std::uint64_t request_id, const ReadPhase& read) {
  const std::string path = object_path("v1", read.pod->ns(), "pods", read.pod->name);
  api_.send({.path = path, .queue = RequestQueue::kStatus}, [this, request_id, read, path](ApiResponse response) {
    try {
      simdjson::dom::parser parser;
      const Field pod(parse_server_json(parser, response.status.ok() ? response.body : "{}"));
      if (pod["metadata"]["uid"].view() == read.pod->uid) *read.phase = pod["status"]["phase"].text();
    } catch (const InputError& error) {
      response.status = absl::DataLossError(error.what());
    }
    finish(request_id, path, std::move(response.status));
  });
}

void LiveCluster::update_as_protobuf(std::uint64_t request_id, const ApiWrite& write) {
  static constexpr std::string_view kProtobuf = "application/vnd.kubernetes.protobuf";
  ApiRequest update = request_for(write, {});
  update.content_type = kProtobuf;
  ApiRequest read = update;
  read.method = "GET";
  read.body.clear();
  read.accept = kProtobuf;
  api_.send(std::move(read), [this, request_id, update, edit = write.edit_protobuf](ApiResponse response) mutable {
    if (!response.status.ok()) return finish(request_id, update.path, std::move(response.status));
    update.body = edit(response.body);
    if (!update.body.empty()) return send(request_id, update);
    finish(request_id, update.path,
           absl::InvalidArgumentError("the server's answer is not the expected protobuf message"));
  });
}

void LiveCluster::submit(std::vector<WriteRequest> requests) {
  for (const WriteRequest& request : requests) {
    const auto dispatch = [&]<class T>(const T& write) {
      if constexpr (std::is_same_v<T, RecordFailure>) {
        events_.failed(*write.pod, write.note, wall_clock());
        finish(request.request_id, "", absl::OkStatus());
      } else if constexpr (std::is_same_v<T, RecordEvent>) {
        events_.record(write, wall_clock());
        finish(request.request_id, "", absl::OkStatus());
      } else if constexpr (std::is_same_v<T, EvictPod>) {
        evict(request.request_id, write);
      } else if constexpr (std::is_same_v<T, ReadPhase>) {
        read_phase(request.request_id, write);
      } else if constexpr (std::is_same_v<T, ApiWrite>) {
        if (write.edit_protobuf) return update_as_protobuf(request.request_id, write);
        send(request.request_id, request_for(write, {}));
      } else if constexpr (std::is_same_v<T, BindPod>) {
        send(request.request_id, request_for(write, {}),
             [this, pod = write.pod, node = write.node] { events_.scheduled(*pod, node, wall_clock()); });
      } else {
        send(request.request_id, request_for(write, wall_clock()));
      }
    };
    std::visit(dispatch, request.write);
  }
}

}  // namespace berth
