#include "actors/runtime.h"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/io/middleman.hpp>
#include <caf/openssl/manager.hpp>
#include <caf/policy/work_sharing.hpp>
#include <caf/scheduler/coordinator.hpp>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sched.h>

#include <chrono>
#include <utility>
#include <vector>

#include "actors/tls_errors.h"
#include "framework/support/input_error.h"

namespace berth {

namespace {

// CAF loads the certificates for each connection, and ends the process if it cannot, so they are checked first.
void check_certificates(const PeerTls& tls) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  if (SSL_CTX_use_certificate_chain_file(context.get(), tls.cert_file.c_str()) != 1)
    throw InputError("--peer-cert " + tls.cert_file + ": cannot be read as a PEM certificate");
  if (SSL_CTX_use_PrivateKey_file(context.get(), tls.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1)
    throw InputError("--peer-key " + tls.key_file + ": cannot be read as the certificate's PEM key");
  if (SSL_CTX_load_verify_locations(context.get(), tls.ca_file.c_str(), nullptr) != 1)
    throw InputError("--peer-ca " + tls.ca_file + ": cannot be read as PEM certificates");
}

}  // namespace

Runtime::Runtime(std::size_t threads, std::optional<PeerTls> peers)
    : has_tls_(peers && peers->enabled()), config_(std::make_unique<caf::actor_system_config>()) {
  // Work stealing polls, which costs idle CPU and makes a round trip several times slower.
  config_->set("scheduler.policy", caf::atom("sharing"));
  config_->set("scheduler.max-threads", threads);
  config_->set("scheduler.max-throughput", 64);
  if (peers) {
    config_->load<caf::io::middleman>();
    config_->set("middleman.app-identifiers", std::vector<std::string>{"berth"});
    config_->set("middleman.heartbeat-interval", caf::timespan(std::chrono::seconds(1)));
    config_->set("middleman.connection-timeout", caf::timespan(std::chrono::seconds(10)));
    config_->set("middleman.workers", 0);
    if (peers->cert_file.empty() != peers->key_file.empty() || peers->cert_file.empty() != peers->ca_file.empty())
      throw InputError("--peer-cert, --peer-key and --peer-ca go together");
  }
  if (has_tls_) {
    config_->load<caf::openssl::manager>();
    config_->openssl_certificate = peers->cert_file;
    config_->openssl_key = peers->key_file;
    config_->openssl_cafile = peers->ca_file;
    check_certificates(*peers);
    keep_tls_errors_apart();
  }
  system_ = std::make_unique<caf::actor_system>(*config_);
  system_->await_actors_before_shutdown(false);
}

Runtime::~Runtime() = default;

void Runtime::keep_workers_apart() {
  auto& pool = static_cast<caf::scheduler::coordinator<caf::policy::work_sharing>&>(system_->scheduler());
  std::vector<cpu_set_t> shares(pool.num_workers());
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || std::cmp_less(CPU_COUNT(&allowed), shares.size())) return;
  std::size_t dealt = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &shares[dealt++ % shares.size()]);
  }
  // If the kernel refuses, the workers are only slower, so the result is ignored.
  for (std::size_t i = 0; i < shares.size(); ++i)
    pthread_setaffinity_np(pool.worker_by_id(i)->get_thread().native_handle(), sizeof(cpu_set_t), &shares[i]);
}

}  // namespace berth
