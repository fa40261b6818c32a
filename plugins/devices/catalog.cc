#include "plugins/devices/catalog.h"

#include <algorithm>
#include <array>
#include <map>

#include "framework/model/cache_key.h"

namespace berth::devices {
namespace {

constexpr std::size_t kMostResultsByFacts = 256;
// What a selector does not read still bears on its cost, so a result near the limit must not be shared.
constexpr std::uint64_t kMostSharedCost = 1000;

// Sorts "domain/name" facts into a map of maps. A name without a domain belongs to the driver's.
cel::Value by_domain(const Facts& facts, Fact::Kind kind) {
  std::map<std::string_view, cel::Map> domains;
  for (const Ptr<Fact>& fact : facts) {
    if (fact->kind != kind) continue;
    const std::string_view name = fact->name;
    const std::size_t slash = name.find('/');
    const bool is_bare = slash == std::string_view::npos;
    auto& entries = domains[is_bare ? std::string_view(facts.front()->name) : name.substr(0, slash)].entries;
    // Of two spellings of one name, the qualified one is found first.
    entries.emplace(is_bare ? entries.end() : entries.begin(),
                    cel::Value::of_string(std::string(name.substr(slash + 1))), fact->value);
  }
  static const cel::Value unknown_domain = cel::Value::of_map({});
  cel::Map all{.fallback = unknown_domain};
  for (auto& [domain, map] : domains)
    all.entries.emplace_back(cel::Value::of_string(std::string(domain)), cel::Value::of_map(std::move(map)));
  return cel::Value::of_map(std::move(all));
}

}  // namespace

const cel::Value* Description::attribute(std::string_view name) const {
  const std::size_t slash = name.find('/');
  const bool may_be_bare = name.substr(0, slash) == facts().front()->name;
  const cel::Value* bare = nullptr;
  for (const Ptr<Fact>& fact : facts()) {
    if (fact->kind != Fact::Kind::kAttribute) continue;
    if (fact->name == name) return &fact->value;
    if (may_be_bare && fact->name == name.substr(slash + 1)) bare = &fact->value;
  }
  return bare;
}

std::string Description::attribute_key(std::string_view name) const {
  const cel::Value* found = attribute(name);
  if (found == nullptr) return CacheKey::of(cel::Type::kNull);
  return CacheKey::of(found->type(), found->is(cel::Type::kSemver) ? found->semver().text : cel::to_text(*found));
}

const cel::Value& Description::value() const {
  if (value_.is(cel::Type::kMap)) return value_;
  static const std::array names = {cel::Value::of_string("driver"), cel::Value::of_string("attributes"),
                                   cel::Value::of_string("capacity"),
                                   cel::Value::of_string("allowMultipleAllocations")};
  const Fact& driver = *facts().front();
  return value_ = cel::Value::of_map({{{names[0], cel::Value::of_string(driver.name)},
                                       {names[1], by_domain(facts(), Fact::Kind::kAttribute)},
                                       {names[2], by_domain(facts(), Fact::Kind::kCapacity)},
                                       {names[3], driver.value}}});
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
  pins_ = pins_of(program_->root());
  return program_->compile_cost();
}

// Two names with one hash only add a fact that is not needed.
Selector::Serials Selector::facts_read_in(const Description& description) const {
  Serials serials;
  if (!name_hashes_) return serials;
  for (const Ptr<Fact>& fact : description.facts()) {
    if (std::ranges::binary_search(*name_hashes_, fact->name_hash)) serials.push_back(fact->serial);
  }
  return serials;
}

void Selector::remember(const Description& description, Match match) {
  if (results_.size() <= description.slot()) results_.resize(description.slot() + 1);
  results_[description.slot()] = match;
}

Match Selector::recall(const Description& description) {
  if (const Match match = known(description); match != Match::kUnknown || by_facts_.empty()) return match;
  const auto found = by_facts_.find(facts_read_in(description));
  if (found == by_facts_.end()) return Match::kUnknown;
  remember(description, found->second);
  return found->second;
}

std::uint64_t Selector::evaluate(const Description& description, std::uint64_t max_cost) {
  compile();
  if (recall(description) != Match::kUnknown) return 1;
  const auto [value, cost] = program_->evaluate(description.value(), max_cost);
  worst_cost_ = std::max(worst_cost_, cost);
  if (cost > max_cost) return cost;
  const Match match = value.is_true() ? Match::kYes : value.is_false() ? Match::kNo : Match::kError;
  remember(description, match);
  if (by_facts_.size() == kMostResultsByFacts) by_facts_.clear();
  if (name_hashes_ && cost <= kMostSharedCost) by_facts_.emplace(facts_read_in(description), match);
  return cost;
}

const std::string& Selector::error_for(const Description& description) {
  // A failed attempt asks about every node and reports one, so a costly expression is not run for each.
  constexpr std::uint64_t kCheap = 1000;
  if (!error_.empty() && (error_slot_ == description.slot() || worst_cost_ > kCheap)) return error_;
  error_slot_ = description.slot();
  if (!program_->refusal().empty()) return error_ = "CEL compile error: " + program_->refusal();
  const cel::Value value = program_->evaluate(description.value()).value;
  const std::string type(cel::name_of(value.type()));
  return error_ = "CEL runtime error: " +
                  (value.is_error() ? value.text() : "CEL result of type " + type + " could not be converted to bool");
}

void Selector::forget(std::uint32_t slot) {
  if (slot < results_.size()) results_[slot] = Match::kUnknown;
  if (slot == error_slot_) error_.clear();
}

Ptr<Description> Catalog::description(const Ptr<Facts>& facts) {
  absl::InlinedVector<std::uint64_t, 32> serials;
  for (const Ptr<Fact>& fact : *facts) serials.push_back(fact->serial);
  const std::string_view key(reinterpret_cast<const char*>(serials.data()), serials.size() * sizeof(std::uint64_t));
  return descriptions_.get(key, [&] {
    if (free_slots_->empty()) {
      free_slots_->push_back(slots_++);
    } else {
      selectors_.for_each([&](Selector& each) { each.forget(free_slots_->back()); });
    }
    const auto release = [free = free_slots_](const Description* gone) {
      free->push_back(gone->slot());
      delete gone;
    };
    Ptr<Description> made(new Description(facts, free_slots_->back()), release);
    free_slots_->pop_back();
    return made;
  });
}

std::shared_ptr<Selector> Catalog::selector(const std::string& expression) {
  return selectors_.get(expression, [&] { return std::make_shared<Selector>(expression); });
}

}  // namespace berth::devices
