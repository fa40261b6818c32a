#pragma once

#include <caf/all.hpp>
#include <caf/intrusive/lifo_inbox.hpp>

#include <cstddef>
#include <utility>

#include "framework/support/check.h"

namespace berth {

// An actor with one kind of message and no reply, which goes to State::receive(message...). It ends when
// nothing refers to it, and must not be linked or monitored. CAF's event-based actor adds a kilobyte for streams,
// requests and time-outs, which is too much to have for each node.
template <class State, class... Message>
class SlimActor final : public caf::monitorable_actor, private caf::resumable {
 public:
  using Handle = caf::typed_actor<caf::reacts_to<Message...>>;

  static Handle spawn(caf::actor_system& system) {
    caf::actor_config config;
    return caf::actor_cast<Handle>(
        caf::make_actor<SlimActor, caf::strong_actor_ptr>(system.next_actor_id(), system.node(), &system, config));
  }

  // For spawn().
  explicit SlimActor(caf::actor_config& config) : monitorable_actor(config) { mailbox_.try_block(); }

  using monitorable_actor::enqueue;
  void enqueue(caf::mailbox_element_ptr letter, caf::execution_unit* /*host*/) override {
    if (mailbox_.push_front(std::move(letter)) != caf::intrusive::inbox_result::unblocked_reader) return;
    intrusive_ptr_add_ref_impl();  // The worker releases it.
    home_system().scheduler().enqueue(this);
  }

 private:
  using Mailbox = caf::intrusive::lifo_inbox<caf::policy::normal_messages>;

  resume_result resume(caf::execution_unit* /*host*/, std::size_t /*max_throughput*/) override {
    caf::mailbox_element* oldest = nullptr;
    for (caf::mailbox_element* newest = mailbox_.take_head(); newest != nullptr;) {
      oldest = std::exchange(newest, Mailbox::promote(std::exchange(newest->next, oldest)));
    }
    while (oldest != nullptr) {
      const caf::mailbox_element_ptr letter(std::exchange(oldest, Mailbox::promote(oldest->next)));
      deliver(letter->content(), std::index_sequence_for<Message...>());
    }
    return mailbox_.try_block() ? awaiting_message : resume_later;
  }

  template <std::size_t... kPlaces>
  void deliver(const caf::type_erased_tuple& content, std::index_sequence<kPlaces...> /*places*/) {
    BERTH_CHECK(content.match_elements<Message...>());
    state_.receive(content.get_as<Message>(kPlaces)...);
  }

  void intrusive_ptr_add_ref_impl() override { caf::intrusive_ptr_add_ref(ctrl()); }
  void intrusive_ptr_release_impl() override { caf::intrusive_ptr_release(ctrl()); }

  Mailbox mailbox_;
  State state_;
};

}  // namespace berth
