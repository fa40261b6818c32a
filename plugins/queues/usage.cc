#include "plugins/queues/usage.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth::queues {

std::string Wall::describe(const Tree& tree, std::string_view subject) const {
  const Dimension& what = tree.dimensions()[dimension];
  if (cause == Cause::kNeverLent)
    return fmt::format("{} would take {} that another queue never lends", subject, what.title());
  if (cause == Cause::kCeiling) {
    return fmt::format("{} would borrow {} that has been taken back from queue {} again and again", subject,
                       what.title(), tree[queue].name);
  }
  return fmt::format("{} would take queue {} past its limit of {}", subject, tree[queue].name,
                     what.describe(tree[queue].limit[dimension]));
}

const Usage::Cell& Usage::at(QueueId queue, DimensionId dimension) const {
  if (base_ == nullptr) return cells_.at(queue, dimension);
  const auto found = changed_.empty() ? changed_.end() : changed_.find({queue, dimension});
  return found != changed_.end() ? found->second : base_->cells_.at(queue, dimension);
}

Usage::Cell& Usage::edit(QueueId queue, DimensionId dimension) {
  if (base_ == nullptr) return cells_.at(queue, dimension);
  return changed_.try_emplace({queue, dimension}, base_->cells_.at(queue, dimension)).first->second;
}

std::int64_t Usage::idle(QueueId queue, DimensionId dimension, const Cell& cell) const {
  return std::max(shares_->at(queue, dimension).never_lent - cell.staying, cell.idle_below);
}

void Usage::add(QueueId leaf, const Charge& charge, Times times) {
  for (const auto& [dimension, amount] : charge) {
    std::int64_t more_idle = 0;
    for (QueueId queue = leaf;; queue = (*tree_)[queue].parent) {
      Cell& cell = edit(queue, dimension);
      const std::int64_t was_idle = idle(queue, dimension, cell);
      cell.used += times.used * amount;
      cell.staying += times.staying * amount;
      cell.idle_below += more_idle;
      more_idle = idle(queue, dimension, cell) - was_idle;
      if (queue == kRoot) break;
    }
  }
}

void Usage::follow_shares() {
  for (DimensionId dimension = 0; dimension < tree_->dimensions().size(); ++dimension) {
    for (std::size_t i = tree_->dimensions()[dimension].has_never_lent ? tree_->size() : 0; i-- > 0;) {
      const QueueId queue = tree_->top_down()[i];
      std::int64_t& sum = edit(queue, dimension).idle_below = 0;
      for (const QueueId child : (*tree_)[queue].children) sum += idle(child, dimension, at(child, dimension));
    }
  }
}

void Usage::lower_ceiling(QueueId leaf, DimensionId dimension, std::int64_t amount) {
  std::int64_t& ceiling = ceilings_.try_emplace(leaf, tree_->dimensions().size(), kNoLimit).first->second[dimension];
  ceiling = std::min(ceiling, amount);
}

std::optional<Wall> Usage::wall_before(QueueId leaf, const Charge& charge, bool heeds_never_lent) const {
  std::optional<Wall> passing;  // It will fall by itself, or is no limit.
  for (const auto& [dimension, amount] : charge) {
    std::int64_t growth = amount;  // The part that no never-lent room on the way has taken in.
    for (QueueId queue = leaf;; queue = (*tree_)[queue].parent) {
      const Cell& cell = at(queue, dimension);
      const std::int64_t limit = (*tree_)[queue].limit[dimension];
      if (cell.staying + amount > limit)
        return Wall{Wall::Cause::kLimit, queue, dimension, cell.staying + amount - limit};
      if (cell.used + amount > limit && !passing)
        passing = Wall{Wall::Cause::kLeavingPods, queue, dimension, cell.used + amount - limit};
      const std::int64_t taken = cell.staying + cell.idle_below;
      const std::int64_t most =
          queue == kRoot ? static_cast<std::int64_t>(shares_->at(kRoot, dimension).guaranteed) : limit;
      if (heeds_never_lent && growth > 0 && cell.idle_below > 0 && taken + growth > most)
        passing = Wall{Wall::Cause::kNeverLent, queue, dimension, taken + growth - most};
      if (queue == kRoot) break;
      const std::int64_t never_lent = shares_->at(queue, dimension).never_lent;
      growth = std::max(never_lent, taken + growth) - std::max(never_lent, taken);
    }
    const Usage& base = base_ != nullptr ? *base_ : *this;
    if (!heeds_never_lent || !base.has_ceilings(leaf)) continue;
    const std::int64_t shortage = at(leaf, dimension).staying + amount - base.ceilings_.at(leaf)[dimension];
    if (shortage > 0) passing = Wall{Wall::Cause::kCeiling, leaf, dimension, shortage};
  }
  return passing;
}

}  // namespace berth::queues
