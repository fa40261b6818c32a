#pragma once

#include <caf/all.hpp>

#include <memory>
#include <utility>

namespace berth {

// Carries any value in a message between actors of one process, without a copy. For actors/'s own files.
template <class T>
struct Box {
  std::shared_ptr<T> value;

  T& operator*() const { return *value; }
  T* operator->() const { return value.get(); }
};

template <class T>
Box<T> box(T value) {
  return {std::make_shared<T>(std::move(value))};
}

// Ends an actor, and waits until it has.
template <class Actor>
void stop_actor(caf::actor_system& system, const Actor& actor) {
  caf::scoped_actor self(system);
  self->send_exit(actor, caf::exit_reason::user_shutdown);
  self->wait_for(actor);
}

}  // namespace berth

template <class T>
struct caf::allowed_unsafe_message_type<berth::Box<T>> : std::true_type {};
