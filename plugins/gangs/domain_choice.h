#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "plugins/gangs/demand.h"
#include "plugins/gangs/domain_room.h"

namespace berth::gangs {

// Ranks the domains of one topology level for one attempt at a gang. It is good until the cluster changes.
class DomainChoice {
 public:
  // `level` indexes spec.topology; one past the end stands for the whole cluster.
  DomainChoice(DomainCache& cache, const PodGroup::Spec& spec, std::size_t level, const GangDemand& demand);

  // The domains that may hold `pods` of the members. If the gang has mates on nodes, only their domain is offered.
  [[nodiscard]] std::vector<std::uint32_t> tightest_first(std::size_t pods) const;
  // The same, with some pods taken to be gone; those with the most free room come first.
  [[nodiscard]] std::vector<std::uint32_t> roomiest_first(std::size_t pods, DomainRoom::Without without = {}) const;
  // A domain's nodes in the order of filling: the roomiest narrower domain first, and its fullest node that has room.
  [[nodiscard]] std::vector<NodeId> nodes_of(std::uint32_t domain) const;
  [[nodiscard]] const std::string& value_of(std::uint32_t domain) const { return level_->domains()[domain].value; }

 private:
  // Members with equal requests.
  struct Size {
    const Resources* requests = nullptr;
    std::int64_t count = 0;
  };

  [[nodiscard]] std::vector<std::uint32_t> holding(std::size_t pods, DomainRoom::Without without) const;

  DomainCache& cache_;
  std::shared_ptr<const TopologyLevel> level_;
  std::shared_ptr<const TopologyLevel> narrowest_;
  std::vector<Size> sizes_;                      // The most frequent ones, the most frequent first.
  std::int64_t uncounted_ = 0;                   // Members of other sizes, which are assumed to fit.
  std::shared_ptr<const DomainRoom> free_room_;  // For the most frequent size.
  std::optional<std::uint32_t> only_;
};

}  // namespace berth::gangs
