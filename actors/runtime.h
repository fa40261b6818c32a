#pragma once

#include <memory>
#include <optional>
#include <string>

namespace caf {
class actor_system;
class actor_system_config;
}  // namespace caf

namespace berth {

// PEM files for mutual TLS between Berth's processes: all three, or none for loopback only.
struct PeerTls {
  std::string cert_file;
  std::string key_file;
  std::string ca_file;

  [[nodiscard]] bool enabled() const { return !cert_file.empty(); }
};

// A process's actor system. It must outlive everything that is built on it.
class Runtime {
 public:
  // Without `peers` it has no network. Throws InputError for certificates that cannot be used.
  explicit Runtime(std::size_t threads, std::optional<PeerTls> peers = std::nullopt);
  ~Runtime();

  // Divides the processors that the process may use among the workers, if there are enough. Linux often queues two
  // workers that wake together on one processor, and a scan is over before it moves either.
  void keep_workers_apart();

  [[nodiscard]] caf::actor_system& system() { return *system_; }
  [[nodiscard]] bool has_tls() const { return has_tls_; }

 private:
  bool has_tls_;
  std::unique_ptr<caf::actor_system_config> config_;
  std::unique_ptr<caf::actor_system> system_;
};

}  // namespace berth
