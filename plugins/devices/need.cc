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

std::optional<std::size_t> Need::most_devices() const {
  std::size_t sum = 0;
  for (const Step& step : steps) {
    std::size_t most = 0;
    for (const Option& option : step.request->options) {
      if (option.takes_all) return std::nullopt;
      most = std::max(most, std::min<std::size_t>(option.count, kMaxDevicesPerClaim + 1));
    }
    sum += most;
  }
  return sum;
}

}  // namespace berth::devices
