#include "plugins/topology/domain_counts.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "framework/model/cache_key.h"

namespace berth {

void DomainCounts::start_with(std::span<const NodeId> nodes) {
  counts_.expect(nodes.size(), domains_->id_limit());
  for (const NodeId node : nodes) {
    const DomainId domain = counted_domain(node);
    if (domain == kNoDomain) continue;
    counts_.add(domain, 1);
    ++total_;
  }
  if (!scope_) return;
  counts_.for_each([&](DomainId /*domain*/, std::int32_t count) { ++domains_by_count_[count]; });
}

void DomainCounts::add(NodeId node, std::int32_t pods) {
  const DomainId domain = counted_domain(node);
  if (domain == kNoDomain) return;
  const std::int32_t after = counts_.add(domain, pods);
  const std::int32_t before = after - pods;
  total_ += pods;
  if (domains_->sole_node(domain) != kNoNode) journal_.record(node);
  if (!scope_) return;
  if (before != 0 && --domains_by_count_[before] == 0) domains_by_count_.erase(before);
  if (after != 0) ++domains_by_count_[after];
}

std::int32_t DomainCounts::minimum(const Deltas& deltas) const {
  std::int32_t least = std::numeric_limits<std::int32_t>::max();
  for (const auto& [domain, delta] : deltas) least = std::min(least, in(domain) + delta);
  const auto has_unchanged = [&](std::int32_t count, std::size_t domains) {
    return domains > deltas.size() || domains > static_cast<std::size_t>(std::ranges::count_if(
                                                    deltas, [&](const auto& each) { return in(each.first) == count; }));
  };
  if (has_unchanged(0, domain_count() - counts_.size())) return std::min(least, 0);
  for (const auto& [count, domains] : domains_by_count_) {
    if (has_unchanged(count, domains)) return std::min(least, count);
  }
  return least;
}

void DomainCounts::plan(Planner& planner, const std::shared_ptr<const void>& owner) const {
  group_by_domain(domains_, planner);
  if (!domains_->has_sole_nodes()) return;
  planner.group_by(CacheKey::of('c', id_), [&] {
    const std::shared_ptr<const DomainCounts> self(owner, this);
    const auto value = [self](const NodeInfo& node) {
      const DomainId domain = self->domains_->of(node.id);
      return domain != kNoDomain && self->domains_->sole_node(domain) != kNoNode ? self->in(domain) : 0;
    };
    const auto cells = [self] {
      Column::Cells listed;
      listed.reserve(self->counts_.size());
      self->counts_.for_each([&](DomainId domain, std::int32_t count) {
        if (const NodeId node = self->domains_->sole_node(domain); node != kNoNode) listed.emplace_back(node, count);
      });
      return listed;
    };
    return Column{.value = value,
                  .journal = &self->journal_,
                  .revision = [self] { return self->domains_->revision(); },
                  .cells = cells};
  });
}

void group_by_domain(const std::shared_ptr<const Domains>& domains, Planner& planner) {
  planner.group_by("d" + domains->key(), [&] {
    const auto value = [domains](const NodeInfo& node) {
      const DomainId domain = domains->of(node.id);
      return domain == kNoDomain ? 1 : domains->sole_node(domain) != kNoNode ? 0 : 2 + domain;
    };
    return Column{.value = value, .revision = [domains] { return domains->revision(); }};
  });
}

}  // namespace berth
