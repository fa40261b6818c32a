#include "plugins/devices/need.h"

#include <algorithm>

namespace berth::devices {

Need::Need(std::vector<Ptr<ClaimSpec>> specs, const FindClass& find_class, Catalog& catalog)
    : claims(std::move(specs)) {
  for (std::size_t claim = 0; claim < claims.size(); ++claim) {
    const std::size_t first_constraint = constraints.size();
    for (const Constraint& constraint : claims[claim]->constraints) constraints.push_back(&constraint);
    for (const Request& request : claims[claim]->requests) {
      steps.push_back({&request, claim, choices.size(), choices.size() + request.options.size()});
      for (const Option& option : request.options) {
        Choice& choice = choices.emplace_back(Choice{&option, find_class(option.class_name)});
        for (const auto* expressions : {&choice.device_class->selectors, &option.selectors}) {
          for (const std::string& expression : *expressions) choice.selectors.push_back(catalog.selector(expression));
        }
        for (std::size_t i = first_constraint; i < constraints.size(); ++i) {
          if (constraints[i]->covers(request, option)) choice.constraints.push_back(i);
        }
      }
    }
  }
}

bool Need::may_select(const Description& description) const {
  return std::ranges::any_of(choices, [&](const Choice& choice) { return choice.known(description) != Match::kNo; });
}

}  // namespace berth::devices
