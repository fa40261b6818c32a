#include "framework/scan/census_merge.h"

#include <absl/container/flat_hash_map.h>
#include <absl/types/span.h>

#include <algorithm>
#include <utility>

namespace berth {
namespace {

using CensusOffers = std::vector<CensusAnswer::Offer>;

std::vector<PreemptionOffer> best_offers(const Cluster& cluster, CensusOffers& offers, std::size_t most) {
  std::ranges::sort(offers, [&](const CensusAnswer::Offer& a, const CensusAnswer::Offer& b) {
    if (const auto order = a.least <=> b.least; std::is_neq(order)) return std::is_lt(order);
    return a.rank != b.rank ? a.rank > b.rank : cluster.node(a.row).tie_break > cluster.node(b.row).tie_break;
  });
  std::vector<PreemptionOffer> best(std::min(offers.size(), most));
  for (std::size_t i = 0; i < best.size(); ++i) best[i] = {offers[i].row, offers[i].least};
  return best;
}

}  // namespace

std::vector<NodeClass> merge_censuses(const Cluster& cluster, std::span<const ShardReply> replies,
                                      std::uint32_t offers_per_class) {
  std::vector<NodeClass> classes;
  std::vector<CensusOffers> offers;  // Goes with classes.
  absl::flat_hash_map<absl::Span<const std::int32_t>, std::size_t> place_by_key;
  for (const ShardReply& reply : replies) {
    const CensusAnswer& answer = reply.census;
    std::span<const CensusAnswer::Offer> rest = answer.offers;
    for (std::size_t i = 0; i < answer.classes.size(); ++i) {
      const CensusAnswer::Class& each = answer.classes[i];
      const std::size_t key_size = answer.keys.size() / answer.classes.size();
      const auto [entry, is_new] = place_by_key.try_emplace({&answer.keys[i * key_size], key_size}, classes.size());
      if (is_new) {
        classes.push_back({each.sample, 0, each.outlook});
        offers.emplace_back();
      }
      classes[entry->second].count += each.count;
      std::ranges::copy(rest.first(each.listed), std::back_inserter(offers[entry->second]));
      rest = rest.subspan(each.listed);
    }
  }
  for (std::size_t i = 0; i < classes.size(); ++i)
    classes[i].offers = best_offers(cluster, offers[i], offers_per_class);
  return classes;
}

}  // namespace berth
