#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "framework/plugin/handle.h"

namespace berth {

// Makes sure that no Binding can land for given versions of pods, and knows when the view shows as much.
class Fencer {
 public:
  explicit Fencer(Handle& handle) : handle_(handle) {}

  // Nonces start with this, which must be new for each term.
  void set_epoch(std::uint64_t epoch) { epoch_ = epoch; }
  void fence(const PodPtr& pod);
  // A change that the view has taken in.
  void saw(const Pod& pod, bool deleted);
  void send_some();

  [[nodiscard]] std::size_t unsettled() const { return pods_.size(); }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }

 private:
  Handle& handle_;
  std::uint64_t epoch_ = 0;
  std::uint64_t sent_ = 0;
  std::size_t under_way_ = 0;
  std::map<std::string, PodPtr> pods_;  // By UID.
  std::deque<std::string> unsent_;
};

// Whether this sighting shows that a Binding for `resource_version` has landed or never will.
inline bool settles(const Pod& seen, bool deleted, const std::string& resource_version) {
  return deleted || !seen.node_name.empty() || seen.resource_version != resource_version;
}

}  // namespace berth
