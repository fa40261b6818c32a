#include "plugins/devices/catalog.h"

#include <algorithm>

#include "plugins/devices/decoders.h"

namespace berth::devices {

const cel::Value* Description::attribute(std::string_view name) const {
  const std::size_t slash = name.find('/');
  const cel::Value* domain = value.map().find("attributes")->map().find(name.substr(0, slash));
  return domain != nullptr ? domain->map().find(name.substr(slash + 1)) : nullptr;
}

std::uint64_t Selector::compile() {
  if (program_) return 0;
  const cel::Variable device{"device", {"driver", "attributes", "capacity", "allowMultipleAllocations"}};
  program_ = std::make_unique<const cel::Program>(expression_, device);
  return program_->compile_cost();
}

std::uint64_t Selector::evaluate(const Description& description, std::uint64_t max_cost) {
  compile();
  const auto [value, cost] = program_->evaluate(description.value, max_cost);
  worst_cost_ = std::max(worst_cost_, cost);
  if (cost > max_cost && max_cost < cel::kMaxCost) return cost;
  if (results_.size() <= description.slot) results_.resize(description.slot + 1);
  results_[description.slot] = value.is_true() ? Match::kYes : value.is_false() ? Match::kNo : Match::kError;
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
    Ptr<Description> made(new Description{decode_description(text), free_slots_->back()}, release);
    free_slots_->pop_back();
    return made;
  });
}

std::shared_ptr<Selector> Catalog::selector(const std::string& expression) {
  return selectors_.get(expression, [&] { return std::make_shared<Selector>(expression); });
}

}  // namespace berth::devices
