#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/io/backend.h"

namespace berth {

// Decides what a new leader must still read before its view shows all that its predecessors did. First lists that began
// after the last leader had gone are enough, unless they came from a cache.
class ViewFreshness {
 public:
  using Task = std::function<void()>;

  // `post` runs a task on the scheduler's thread, and may be called on any.
  ViewFreshness(ClusterBackend& backend, const Cluster& cluster, std::function<void(Task)> post,
                std::function<std::vector<PodPtr>()> pods_in_doubt)
      : backend_(backend), cluster_(cluster), post_(std::move(post)), pods_in_doubt_(std::move(pods_in_doubt)) {}

  // True if the view needs no catch_up().
  [[nodiscard]] bool begin_term(bool lists_began_after_last_leader);
  // `done` runs on the scheduler's thread.
  void catch_up(const Task& done);

 private:
  using Kinds = std::vector<const KindInfo*>;

  [[nodiscard]] Kinds cached_kinds_that_lack_something() const;
  void catch_up_with(const Kinds& kinds, const Task& done);
  [[nodiscard]] Task posted(const Task& task) const;

  ClusterBackend& backend_;
  const Cluster& cluster_;
  std::function<void(Task)> post_;
  std::function<std::vector<PodPtr>()> pods_in_doubt_;
  bool lists_began_after_last_leader_ = false;
};

}  // namespace berth
