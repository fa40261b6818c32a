#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "actors/peer.h"
#include "framework/ledger/grantor.h"
#include "framework/parallel/picker.h"

namespace berth {

// A standby's calls to the leader: it pulls the ledger and, with a picker, pods to decide. On the coordinator's
// thread.
class LeaderLink {
 public:
  using Post = std::function<void(std::function<void()>)>;

  // `picker` may be null.
  LeaderLink(Runtime& runtime, Handle& handle, Post post, std::string identity, Grantor& grantor, Picker* picker)
      : runtime_(runtime),
        handle_(handle),
        post_(std::move(post)),
        identity_(std::move(identity)),
        grantor_(grantor),
        picker_(picker) {}

  // An empty address ends the calls.
  void follow(const std::string& address);

 private:
  template <class T>
  void call(const PeerMessage& request, std::function<void(T)> on_reply, std::function<void()> retry);
  void later(Duration delay, std::function<void()> step);
  void pull();
  void pick(const Deal& deal);

  Runtime& runtime_;
  Handle& handle_;
  Post post_;
  std::string identity_;
  Grantor& grantor_;
  Picker* picker_;
  std::string address_;
  std::unique_ptr<PeerClient> client_;
  std::uint64_t generation_ = 0;  // Replies from an earlier leader are dropped.
  bool has_warned_ = false;
};

}  // namespace berth
