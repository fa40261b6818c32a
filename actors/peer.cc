#include "actors/peer.h"

#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/typed_broker.hpp>
#include <caf/openssl/middleman_actor.hpp>
#include <caf/openssl/publish.hpp>

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "actors/box.h"
#include "actors/peer_probe.h"

namespace berth {
namespace {

constexpr std::size_t kMaxUnanswered = 256;

// The gateway is the actor that peers reach. It passes each request to the handler, whose reply comes back to it from
// any thread as an Answer.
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

using Probed = Box<absl::StatusOr<PeerAddress>>;
// Makes one PeerClient's calls. It connects when it has to, and the calls that arrive meanwhile share that attempt.
// It is a broker, and so runs in the network's loop, which saves waking a worker for each call and each reply.
using Dialer = caf::typed_actor<caf::reacts_to<Box<Call>>, caf::reacts_to<Probed>>;

// What a dial owns that must not outlive the actor system. The client ends it at once when it is destroyed, since the
// system may stop before the dialer has handled its exit.
class DialResources {
 public:
  // `make` runs unless the client has gone.
  template <class Make>
  void acquire(Make make) {
    if (const std::lock_guard lock(mutex_); !is_closed_) make(probe_, connector_);
  }

  void release(bool for_good = false) {
    const std::lock_guard lock(mutex_);
    is_closed_ |= for_good;
    probe_.reset();
    if (connector_) caf::anon_send_exit(std::exchange(connector_, nullptr), caf::exit_reason::kill);
  }

 private:
  std::mutex mutex_;
  bool is_closed_ = false;
  std::optional<PeerProbe> probe_;
  caf::io::middleman_actor connector_;
};

struct DialerState {
  caf::actor peer;
  std::shared_ptr<DialResources> dial;
  std::vector<Box<Call>> awaiting_connection;
};

using DialerSelf = Dialer::stateful_broker_pointer<DialerState>;

void send_call(DialerSelf self, const Box<Call>& call) {
  const auto on_reply = [call](const std::string& bytes) {
    absl::StatusOr<PeerMessage> reply = decode_message(bytes);
    const auto* refusal = reply.ok() ? std::get_if<Refusal>(&*reply) : nullptr;
    call->reply(refusal != nullptr ? absl::FailedPreconditionError(refusal->cause) : std::move(reply));
  };
  const auto on_failure = [self, call](const caf::error& error) {
    self->state.peer = nullptr;
    call->reply(absl::UnavailableError(self->system().render(error)));
  };
  self->request(self->state.peer, call->timeout, std::move(call->bytes)).then(on_reply, on_failure);
}

void finish_dial(DialerSelf self, const absl::Status& outcome) {
  self->state.dial->release();
  for (const Box<Call>& call : std::exchange(self->state.awaiting_connection, {}))
    outcome.ok() ? send_call(self, call) : call->reply(outcome);
}

// CAF's shared connecting actor serves one dial at a time, and joins a dial to an earlier one that never finished.
// Each dial therefore gets an actor of its own.
void connect_to_peer(DialerSelf self, const PeerAddress& address) {
  const auto on_connected = [self](const caf::node_id&, const caf::strong_actor_ptr& peer,
                                   const std::set<std::string>&) {
    self->state.peer = caf::actor_cast<caf::actor>(peer);
    finish_dial(self, peer ? absl::OkStatus() : absl::UnavailableError("nothing of Berth's listens there"));
  };
  const auto on_failure = [self](const caf::error& error) {
    finish_dial(self, absl::UnavailableError(self->system().render(error)));
  };
  self->state.dial->acquire([&](auto& /*probe*/, caf::io::middleman_actor& connector) {
    caf::actor_system& system = self->system();
    const caf::actor router = system.middleman().named_broker<caf::io::basp_broker>(caf::atom("BASP"));
    connector = system.has_openssl_manager() ? caf::openssl::make_middleman_actor(system, router)
                                             : caf::io::make_middleman_actor(system, router);
    const Duration timeout = self->state.awaiting_connection.front()->timeout;
    self->request(connector, timeout, caf::connect_atom::value, address.host, address.port)
        .then(on_connected, on_failure);
  });
}

void probe_peer(DialerSelf self, const PeerAddress& address, Duration timeout) {
  self->state.dial->acquire([&](std::optional<PeerProbe>& probe, auto& /*connector*/) {
    probe.emplace(address, timeout, [target = caf::actor_cast<Dialer>(self)](absl::StatusOr<PeerAddress> outcome) {
      caf::anon_send(target, box(std::move(outcome)));
    });
  });
}

Dialer::behavior_type dialer(DialerSelf self, const Box<PeerAddress>& address, const Box<DialResources>& dial) {
  self->set_default_handler(caf::drop);
  self->set_error_handler([](caf::error&) {});
  self->state.dial = dial.value;
  return {[self, address](const Box<Call>& call) {
            DialerState& state = self->state;
            if (state.peer) return send_call(self, call);
            if (state.awaiting_connection.size() == kMaxUnanswered)
              return call->reply(absl::UnavailableError("too many calls wait for a connection"));
            state.awaiting_connection.push_back(call);
            if (state.awaiting_connection.size() == 1) probe_peer(self, *address, call->timeout);
          },
          [self](const Probed& outcome) {
            outcome->ok() ? connect_to_peer(self, **outcome) : finish_dial(self, outcome->status());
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
  // Without a host, CAF listens on both IPv6 and IPv4.
  const char* host = address.is_unspecified()      ? nullptr
                     : address.host == "localhost" ? "127.0.0.1"
                                                   : address.host.c_str();
  const auto port = runtime.has_tls() ? caf::openssl::publish(actor, address.port, host, true)
                                      : system.middleman().publish(actor, address.port, host, true);
  if (!port) throw std::runtime_error("cannot listen on " + address.text() + ": " + system.render(port.error()));
  parts_ = std::make_unique<Parts>(Parts{system, actor});
}

PeerServer::~PeerServer() { stop_actor(parts_->system, parts_->actor); }

struct PeerClient::Parts {
  Dialer actor;
  Box<DialResources> dial;
};

PeerClient::PeerClient(Runtime& runtime, const PeerAddress& address) {
  check_peer_security(address, runtime.has_tls());
  const Box<DialResources> dial{std::make_shared<DialResources>()};
  parts_ = std::make_unique<Parts>(Parts{runtime.system().middleman().spawn_broker(dialer, box(address), dial), dial});
}

PeerClient::~PeerClient() {
  parts_->dial->release(true);
  caf::anon_send_exit(parts_->actor, caf::exit_reason::user_shutdown);
}

void PeerClient::call(const PeerMessage& request, Duration timeout, Reply reply) {
  caf::anon_send(parts_->actor, box(Call{encode_message(request), timeout, std::move(reply)}));
}

}  // namespace berth
