#include "plugins/queues/admissions.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace berth::queues {
namespace {

// Whether each limit that the charge would pass is an ancestor's, and is full of what others must give back.
bool is_owed(const Books& books, const Usage& usage, QueueId leaf, const Charge& charge) {
  for (const auto& [dimension, amount] : charge) {
    bool is_within_guarantees = true;
    for (QueueId queue = leaf; queue != kRoot; queue = books.tree()[queue].parent) {
      const std::int64_t after = usage.at(queue, dimension).staying + amount;
      if (after > books.tree()[queue].limit[dimension] && (queue == leaf || !is_within_guarantees)) return false;
      is_within_guarantees &= !exceeds(after, books.shares().at(queue, dimension).guaranteed);
    }
  }
  return true;
}

}  // namespace

Membership::Home Admissions::home_of(const gangs::Gang& gang) {
  return index_.membership().home_of_volcano_group(gang.group->ns, gang.group->spec.queue);
}

void Admissions::admit(const gangs::Gang& gang) {
  const std::string key = gang.group->key();
  admitted_.insert(key);
  promising_[key] = &gang;
  refused_.erase(key);
}

void Admissions::group_changed(const gangs::PodGroup& group, bool deleted) {
  const gangs::Gang* gang = deleted ? nullptr : gangs_.find(group);
  if (gang != nullptr && !group.phase.empty() && group.phase != "Pending") admit(*gang);
  if (deleted) admitted_.erase(group.key());
  if (deleted) refused_.erase(group.key());
  if (deleted || group.phase == "Completed") promising_.erase(group.key());
}

Usage Admissions::promised_usage() {
  const Books& books = index_.books();
  Usage usage = books.usage().supposing();
  std::erase_if(promising_, [&](const auto& entry) {
    const gangs::Gang& gang = *entry.second;
    Charge left = books.charge_on({}, gang.group->spec.min_resources);
    for (const auto& [uid, pod] : gang.bound) {
      const Books::Placed* placed = books.find_placed(uid);
      for (auto& [dimension, amount] : left)
        amount -= placed != nullptr ? std::min(amount, amount_in(placed->charge, dimension)) : 0;
    }
    const bool has_run = gang.group->has_run && gang.bound.empty() && gang.pending.empty();
    if (has_run || std::ranges::all_of(left, [](const auto& each) { return each.second == 0; })) return true;
    usage.add(home_of(gang).leaf, left, {0, 1});
    return false;
  });
  return usage;
}

std::string Admissions::judge(const gangs::Gang& gang, Usage& usage) {
  const Membership::Home home = home_of(gang);
  if (std::string obstacle = index_.membership().obstacle_at(home); !obstacle.empty()) return obstacle;
  const Charge charge = index_.books().charge_on({}, gang.group->spec.min_resources);
  const std::optional<Wall> wall = usage.wall_before(home.leaf, charge, false);
  // Operators make no pods before they are admitted, and only pods can take room back.
  if (wall && wall->cause == Wall::Cause::kLimit && !is_owed(index_.books(), usage, home.leaf, charge))
    return wall->describe(index_.tree(), "its minResources");
  usage.add(home.leaf, charge, {0, 1});
  return "";
}

std::string Admissions::objection_to(const gangs::Gang& gang) {
  const std::string key = gang.group->key();
  if (admitted_.contains(key)) return "";
  if (!index_.is_idle() && gang.bound.empty()) {
    if (const auto refused = refused_.find(key); refused != refused_.end()) return refused->second.objection;
    Usage usage = index_.tree()[home_of(gang).leaf].is_limited ? promised_usage() : index_.books().usage().supposing();
    if (const std::string objection = judge(gang, usage); !objection.empty())
      return (refused_[key] = {&gang, objection}).objection;
  }
  admit(gang);
  return "";
}

void Admissions::review() {
  if (refused_.empty()) return;
  std::vector<Refusal*> waiting;
  waiting.reserve(refused_.size());
  for (auto& [key, refusal] : refused_) waiting.push_back(&refusal);
  std::ranges::stable_sort(waiting, {}, [](const Refusal* each) { return each->gang->group->created; });
  std::optional<Usage> usage = index_.is_idle() ? std::nullopt : std::optional(promised_usage());
  for (Refusal* each : waiting) {
    const gangs::Gang& gang = *each->gang;
    const std::string objection = usage ? judge(gang, *usage) : "";
    if (std::exchange(each->objection, objection) != objection) gangs_.out_of_date.insert(gangs_.find(gang.key));
    if (objection.empty()) admit(gang);
  }
}

}  // namespace berth::queues
