#include "framework/scan/census_merge.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/types/span.h>

#include <algorithm>
#include <utility>

namespace berth {
namespace {

// One shard's offers for one class, best first.
using OfferRun = std::span<const CensusAnswer::Offer>;
using OfferRuns = absl::InlinedVector<OfferRun, 4>;

// No run may be empty.
std::vector<PreemptionOffer> best_offers(const Cluster& cluster, OfferRuns& runs, std::size_t most) {
  const auto starts_better = [&](OfferRun first, OfferRun second) {
    const CensusAnswer::Offer& a = first.front();
    const CensusAnswer::Offer& b = second.front();
    if (const auto order = a.least <=> b.least; std::is_neq(order)) return std::is_lt(order);
    return a.rank != b.rank ? a.rank > b.rank : cluster.node(a.row).tie_break > cluster.node(b.row).tie_break;
  };
  std::size_t offered = 0;
  for (const OfferRun run : runs) offered += run.size();
  std::vector<PreemptionOffer> best(std::min(offered, most));
  for (PreemptionOffer& offer : best) {
    OfferRun& run = *std::ranges::min_element(runs, starts_better);
    offer = {run.front().row, run.front().least};
    run = run.subspan(1);
    if (!run.empty()) continue;
    run = runs.back();
    runs.pop_back();
  }
  return best;
}

}  // namespace

std::vector<NodeClass> merge_censuses(const Cluster& cluster, std::span<const ShardReply> replies,
                                      std::uint32_t offers_per_class) {
  std::size_t listed = 0;
  for (const ShardReply& reply : replies) listed += reply.census.classes.size();
  std::vector<NodeClass> classes;
  classes.reserve(listed);
  absl::InlinedVector<OfferRuns, 32> offers;  // Goes with classes.
  absl::flat_hash_map<absl::Span<const std::int32_t>, std::size_t> place_by_key(listed);
  for (const ShardReply& reply : replies) {
    const CensusAnswer& answer = reply.census;
    OfferRun rest = answer.offers;
    for (std::size_t i = 0; i < answer.classes.size(); ++i) {
      const CensusAnswer::Class& each = answer.classes[i];
      const std::size_t key_size = answer.keys.size() / answer.classes.size();
      const auto [entry, is_new] = place_by_key.try_emplace({&answer.keys[i * key_size], key_size}, classes.size());
      if (is_new) {
        classes.push_back({each.sample, 0, each.outlook});
        offers.emplace_back();
      }
      classes[entry->second].count += each.count;
      if (each.listed != 0) offers[entry->second].push_back(rest.first(each.listed));
      rest = rest.subspan(each.listed);
    }
  }
  for (std::size_t i = 0; i < classes.size(); ++i)
    classes[i].offers = best_offers(cluster, offers[i], offers_per_class);
  return classes;
}

}  // namespace berth
