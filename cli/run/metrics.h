#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "actors/replica.h"
#include "kube/client/connection.h"

namespace berth {

// client-go's metrics of requests to the API server. Thread-safe.
class RequestMetrics {
 public:
  RequestMetrics();
  ~RequestMetrics();

  // Returns `connection`, set to report here. This must outlive its users.
  [[nodiscard]] Connection observed(Connection connection);
  // In Prometheus' text format.
  [[nodiscard]] std::string scrape() const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

// kube-scheduler's stable metrics and Berth's own. On the scheduler's thread.
class Metrics final : public SchedulerObserver {
 public:
  // Joins the scheduler.
  explicit Metrics(Scheduler& scheduler);
  ~Metrics() override;

  void after_change(const Change& change) override;
  void on_decision(const Decision& decision, Duration took) override;
  void on_bound(const QueuedPod& pod, const std::string& node) override;
  void on_point(std::string_view profile, Point point, Status::Code code, Duration took) override;
  void on_queued(std::string_view queue, std::string_view event) override;
  void on_shadow_verdict(const char* verdict, std::optional<std::int64_t> gap);

  // In Prometheus' text format.
  [[nodiscard]] std::string scrape(const ReplicaStatus& replica, const ShardHealth& shards,
                                   const std::string& lease_name, bool is_passive);

 private:
  struct Families;

  void count_attempt(const Pod& pod, Decision::Result result, Duration took);

  Scheduler& scheduler_;
  std::unique_ptr<Families> families_;
};

}  // namespace berth
