#pragma once

#include <functional>
#include <utility>

#include "framework/config/config.h"
#include "framework/ledger/lease.h"
#include "kube/client/api_client.h"

namespace berth {

// One coordination.k8s.io Lease.
class LeaseClient final : public LeaseApi {
 public:
  // `post` brings a reply to the thread that keeps the Lease.
  LeaseClient(ApiClient& api, LeaderElectionConfig config, std::function<void(std::function<void()>)> post)
      : api_(api), config_(std::move(config)), post_(std::move(post)) {}

  void get(Reply reply) override;
  void put(const Lease& lease, Reply reply) override;
  // The marker is a second Lease, which nobody holds, since a scheduler's role may create any Lease.
  void create_marker(std::function<void(absl::Status)> reply) override;

 private:
  void send(ApiRequest request, Reply reply);

  ApiClient& api_;
  LeaderElectionConfig config_;
  std::function<void(std::function<void()>)> post_;
};

}  // namespace berth
