#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "kube/client/api_client.h"

namespace berth {

// Blocking GETs on a connection of their own, for lists and watches.
class ApiReader {
 public:
  using Sink = std::function<bool(std::string_view)>;

  // `connection` must outlive it.
  explicit ApiReader(const Connection& connection);
  ApiReader(const ApiReader&) = delete;
  ApiReader& operator=(const ApiReader&) = delete;
  ~ApiReader();

  // With a sink the reply is streamed, and ends early if `silence` passes without a byte. An empty piece says that
  // no more has come for now. Honours Retry-After.
  ApiResponse get(const std::string& path, Duration timeout, const Sink& sink = nullptr,
                  Duration silence = std::chrono::hours(1));
  // False if interrupted.
  bool sleep(Duration duration);

  // From any thread: the present and later calls end with kCancelled, until resume().
  void interrupt();
  void resume() { interrupted_ = false; }

 private:
  const Connection& connection_;
  void* multi_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace berth
