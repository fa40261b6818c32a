#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kube/client/reflector.h"
#include "tests/unit/simulation/world.h"

namespace berth {

// The real reflector, reading a World's pods through short pages and watches that break and expire.
class PodWatch final : private ReflectorSource {
 public:
  // Wraps a task so that it runs in the process, and never after the process has ended.
  using Inside = std::function<std::function<void()>(std::function<void()>)>;

  PodWatch(World& world, Inside inside, bool uses_nonce, std::function<void(const Change&)> deliver);

  void catch_up(std::function<void()> done);

 private:
  // The pods as the first page of a list found them.
  struct Listing {
    std::vector<PodPtr> pods;
    ResourceVersion version = 0;
  };
  struct Page {
    std::shared_ptr<const Listing> listing;
    std::size_t begin = 0;
  };

  void read_version(ReadId id) override;
  void write_nonce(ReadId id, const Pod& pod) override;
  void read_page(ReadId id, const std::string& token) override;
  void read_cached_list(ReadId /*id*/) override { BERTH_CHECK(false); }  // Its options do not ask for one.
  void watch(ReadId id, ResourceVersion after) override;
  void cancel(ReadId id) override { watch_ = watch_ == id ? 0 : watch_; }

  // Runs `task` in the process, and then lets the reflector act.
  std::function<void()> step(std::function<void()> task);
  // The same, but not inside the call of the result.
  std::function<void()> later(std::function<void()> task);
  void advance();
  template <class T>
  void ask(std::function<absl::StatusOr<T>()> serve, std::function<void(const absl::StatusOr<T>&)> on_answer);
  void stream(ReadId id, ResourceVersion after, int restores);

  World& world_;
  Inside inside_;
  Reflector reflector_;
  ReadId watch_ = 0;
  ReadId page_ = 0;
  std::shared_ptr<const Listing> listing_;
  Time alarm_ = kNever;
};

}  // namespace berth
