#pragma once

#include <functional>
#include <utility>

#include "actors/box.h"
#include "actors/runtime.h"
#include "framework/model/time.h"

namespace berth {

// Runs tasks in order, on a thread of its own. A task has no reply. For actors/'s own files.
class TaskActor {
 public:
  using Task = std::function<void()>;

  explicit TaskActor(Runtime& runtime) : system_(runtime.system()), actor_(system_.spawn<Runner, caf::detached>()) {}
  TaskActor(const TaskActor&) = delete;
  TaskActor& operator=(const TaskActor&) = delete;
  ~TaskActor() { stop(); }

  // These three may be called on any thread. The poster may outlive this object, and then does nothing.
  void post(Task task) const { poster()(std::move(task)); }
  void post_after(Duration delay, Task task) const { caf::delayed_anon_send(actor_, delay, box(std::move(task))); }
  [[nodiscard]] std::function<void(Task)> poster() const {
    return [actor = actor_](Task task) { caf::anon_send(actor, box(std::move(task))); };
  }

  // Waits for the tasks that have been posted. No task runs afterwards.
  void stop() {
    if (!std::exchange(is_stopped_, true)) stop_actor(system_, actor_);
  }

 private:
  using Actor = caf::typed_actor<caf::reacts_to<Box<Task>>>;
  struct Runner final : Actor::base {
    explicit Runner(caf::actor_config& config) : Actor::base(config) {}

    behavior_type make_behavior() override {
      return {[](const Box<Task>& task) { (*task)(); }};
    }
  };

  caf::actor_system& system_;
  Actor actor_;
  bool is_stopped_ = false;
};

}  // namespace berth
