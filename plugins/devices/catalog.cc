#include "plugins/devices/catalog.h"

#include <algorithm>

#include "framework/model/cache_key.h"
#include "plugins/devices/decoders.h"
#include "plugins/devices/selector_reads.h"

namespace berth::devices {
namespace {

constexpr std::size_t kMostResultsByFacts = 256;
// What a selector does not read still bears on its cost, so a result near the limit must not be shared.
constexpr std::uint64_t kMostSharedCost = 1000;

// Never 0.
std::size_t hash_of_name(std::string_view name) { return std::hash<std::string_view>()(name) | 1U; }

}  // namespace

const cel::Value* Description::attribute(std::string_view name) const {
  const std::size_t slash = name.find('/');
  const cel::Value* domain = value.map().find("attributes")->map().find(name.substr(0, slash));
  return domain != nullptr ? domain->map().find(name.substr(slash + 1)) : nullptr;
}

std::uint64_t Selector::compile() {
  if (program_) return 0;
  const cel::Variable device{"device", {"driver", "attributes", "capacity", "allowMultipleAllocations"}};
  program_ = std::make_unique<const cel::Program>(expression_, device);
  if (const std::optional<std::vector<std::string>> names = names_read_by(program_->root())) {
    std::vector<std::size_t>& hashes = name_hashes_.emplace(1, 0);
    for (const std::string& name : *names) hashes.push_back(hash_of_name(name));
    std::ranges::sort(hashes);
  }
  return program_->compile_cost();
}

// Two names with one hash only add a fact that is not needed.
Selector::Facts Selector::facts_read_in(const Description& description) const {
  Facts facts;
  if (!name_hashes_) return facts;
  for (const Description::Fact& fact : description.facts) {
    if (std::ranges::binary_search(*name_hashes_, fact.name_hash)) facts.push_back(fact.serial);
  }
  return facts;
}

void Selector::remember(const Description& description, Match match) {
  if (results_.size() <= description.slot) results_.resize(description.slot + 1);
  results_[description.slot] = match;
}

std::uint64_t Selector::evaluate(const Description& description, std::uint64_t max_cost) {
  compile();
  Facts facts = facts_read_in(description);
  if (const auto found = by_facts_.find(facts); found != by_facts_.end()) {
    remember(description, found->second);
    return facts.size();
  }
  const auto [value, cost] = program_->evaluate(description.value, max_cost);
  worst_cost_ = std::max(worst_cost_, cost);
  if (cost > max_cost) return cost;
  const Match match = value.is_true() ? Match::kYes : value.is_false() ? Match::kNo : Match::kError;
  remember(description, match);
  if (by_facts_.size() == kMostResultsByFacts) by_facts_.clear();
  if (!facts.empty() && cost <= kMostSharedCost) by_facts_.emplace(std::move(facts), match);
  return cost;
}

const std::string& Selector::error_for(const Description& description) {
  // A failed attempt asks about every node and reports one, so a costly expression is not run for each.
  constexpr std::uint64_t kCheap = 1000;
  if (!error_.empty() && (error_slot_ == description.slot || worst_cost_ > kCheap)) return error_;
  error_slot_ = description.slot;
  if (!program_->refusal().empty()) return error_ = "CEL compile error: " + program_->refusal();
  const cel::Value value = program_->evaluate(description.value).value;
  const std::string type(cel::name_of(value.type()));
  return error_ = "CEL runtime error: " +
                  (value.is_error() ? value.text() : "CEL result of type " + type + " could not be converted to bool");
}

void Selector::forget(std::uint32_t slot) {
  if (slot < results_.size()) results_[slot] = Match::kUnknown;
  if (slot == error_slot_) error_.clear();
}

void Catalog::add_facts(const std::string& text, Description& description) {
  const auto add = [&](std::size_t name_hash, const std::string& key) {
    description.held_serials.push_back(
        fact_serials_.get(key, [&] { return std::make_shared<const std::uint64_t>(++last_fact_serial_); }));
    description.facts.push_back({name_hash, *description.held_serials.back()});
  };
  thread_local simdjson::dom::parser parser;
  const Field device(parse_json(parser, text));
  add(0,
      CacheKey::of(std::string_view("driver"), device["driver"].view(), device["allowMultipleAllocations"].boolean()));
  for (const std::string_view part : {"attributes", "capacity"}) {
    device[part].for_each_member([&](std::string_view name, const Field& value) {
      add(hash_of_name(name.substr(name.find('/') + 1)), CacheKey::of(part, name, simdjson::minify(value.raw())));
    });
  }
}

Ptr<Description> Catalog::description(const std::string& text) {
  return descriptions_.get(text, [&] {
    if (free_slots_->empty()) {
      free_slots_->push_back(slots_++);
    } else {
      selectors_.for_each([&](Selector& each) { each.forget(free_slots_->back()); });
    }
    const auto release = [free = free_slots_](const Description* gone) {
      free->push_back(gone->slot);
      delete gone;
    };
    Description decoded{decode_description(text), free_slots_->back()};
    add_facts(text, decoded);
    Ptr<Description> made(new Description(std::move(decoded)), release);
    free_slots_->pop_back();
    return made;
  });
}

std::shared_ptr<Selector> Catalog::selector(const std::string& expression) {
  return selectors_.get(expression, [&] { return std::make_shared<Selector>(expression); });
}

}  // namespace berth::devices
