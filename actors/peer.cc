#include "actors/peer.h"

#include <caf/io/middleman.hpp>
#include <caf/openssl/manager.hpp>
#include <caf/openssl/publish.hpp>

#include <cstdint>
#include <map>
#include <set>
#include <stdexcept>
#include <string>

#include "actors/box.h"

namespace berth {
namespace {

constexpr std::size_t kMaxUnanswered = 256;

// The published actor takes a request's bytes and answers with the reply's. Its own process sends it the latter.
struct Answer {
  std::uint64_t number = 0;
  std::string bytes;
};

struct GatewayState {
  std::uint64_t requests = 0;
  std::map<std::uint64_t, caf::response_promise> unanswered;
};

caf::behavior gateway(caf::stateful_actor<GatewayState>* self, const Box<PeerServer::Handler>& handler) {
  // Nothing that a peer sends may end this actor.
  self->set_default_handler(caf::drop);
  self->set_error_handler([](caf::error&) {});
  self->set_down_handler([](caf::down_msg&) {});
  self->set_exit_handler([self](caf::exit_msg& message) {
    if (self->current_sender() && self->current_sender()->node() == self->node()) self->quit(message.reason);
  });
  return {[self, handler](const std::string& bytes) {
            GatewayState& state = self->state;
            if (state.unanswered.size() == kMaxUnanswered) state.unanswered.erase(state.unanswered.begin());
            state.unanswered.emplace(++state.requests, self->make_response_promise());
            const PeerServer::Reply reply = [target = caf::actor_cast<caf::actor>(self),
                                             number = state.requests](const PeerMessage& message) {
              caf::anon_send(target, box(Answer{number, encode_message(message)}));
            };
            absl::StatusOr<PeerMessage> request = decode_message(bytes);
            request.ok() ? (*handler)(std::move(*request), reply)
                         : reply(Refusal{std::string(request.status().message())});
            return caf::delegated<std::string>();
          },
          [self](const Box<Answer>& answer) {
            if (auto waiting = self->state.unanswered.extract(answer->number))
              waiting.mapped().deliver(std::move(answer->bytes));
          }};
}

struct Call {
  std::string bytes;
  Duration timeout;
  PeerClient::Reply reply;
};

using Dialer = caf::typed_actor<caf::reacts_to<Box<Call>>>;

struct DialerState {
  caf::actor peer;
};

using DialerSelf = Dialer::stateful_pointer<DialerState>;

auto on_failure(DialerSelf self, const Box<Call>& call) {
  return [self, call](const caf::error& error) {
    self->state.peer = nullptr;
    call->reply(absl::UnavailableError(self->system().render(error)));
  };
}

void send_call(DialerSelf self, const Box<Call>& call) {
  const auto on_reply = [call](const std::string& bytes) {
    absl::StatusOr<PeerMessage> reply = decode_message(bytes);
    const auto* refusal = reply.ok() ? std::get_if<Refusal>(&*reply) : nullptr;
    call->reply(refusal != nullptr ? absl::FailedPreconditionError(refusal->cause) : std::move(reply));
  };
  self->request(self->state.peer, call->timeout, std::move(call->bytes)).then(on_reply, on_failure(self, call));
}

Dialer::behavior_type dialer(DialerSelf self, const caf::io::middleman_actor& network,
                             const Box<PeerAddress>& address) {
  self->set_default_handler(caf::drop);
  self->set_error_handler([](caf::error&) {});
  return {[self, network, address](const Box<Call>& call) {
    if (self->state.peer) return send_call(self, call);
    const auto on_connected = [self, call](const caf::node_id&, const caf::strong_actor_ptr& peer,
                                           const std::set<std::string>&) {
      if (!peer) return call->reply(absl::UnavailableError("nothing of Berth's listens there"));
      self->state.peer = caf::actor_cast<caf::actor>(peer);
      send_call(self, call);
    };
    self->request(network, call->timeout, caf::connect_atom::value, address->host, address->port)
        .then(on_connected, on_failure(self, call));
  }};
}

}  // namespace

struct PeerServer::Parts {
  caf::actor_system& system;
  caf::actor actor;
};

PeerServer::PeerServer(Runtime& runtime, const PeerAddress& address, Handler handler) {
  check_peer_security(address, runtime.has_tls());
  caf::actor_system& system = runtime.system();
  const caf::actor actor = system.spawn(gateway, box(std::move(handler)));
  const char* host = address.host.empty() ? nullptr : address.host == "localhost" ? "127.0.0.1" : address.host.c_str();
  const auto port = runtime.has_tls() ? caf::openssl::publish(actor, address.port, host, true)
                                      : system.middleman().publish(actor, address.port, host, true);
  if (!port) throw std::runtime_error("cannot listen on " + address.text() + ": " + system.render(port.error()));
  parts_ = std::make_unique<Parts>(Parts{system, actor});
}

PeerServer::~PeerServer() { stop_actor(parts_->system, parts_->actor); }

struct PeerClient::Parts {
  Dialer actor;
};

PeerClient::PeerClient(Runtime& runtime, const PeerAddress& address) {
  check_peer_security(address, runtime.has_tls());
  caf::actor_system& system = runtime.system();
  const caf::io::middleman_actor network =
      runtime.has_tls() ? system.openssl_manager().actor_handle() : system.middleman().actor_handle();
  parts_ = std::make_unique<Parts>(Parts{system.spawn(dialer, network, box(address))});
}

PeerClient::~PeerClient() { caf::anon_send_exit(parts_->actor, caf::exit_reason::user_shutdown); }

void PeerClient::call(const PeerMessage& request, Duration timeout, Reply reply) {
  caf::anon_send(parts_->actor, box(Call{encode_message(request), timeout, std::move(reply)}));
}

}  // namespace berth
