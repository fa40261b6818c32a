#include "kube/manifest/demand.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

namespace berth {
namespace {

constexpr Millis kDefaultCpu = 100;
constexpr Millis kDefaultMemory = (Millis{200} << 20U) * 1000;

// An amount of zero is not the same as none.
class Amounts {
 public:
  Amounts() = default;
  explicit Amounts(const Field& list) {
    list.for_each_member([&](std::string_view name, const Field& value) { at(name) = value.quantity(); });
  }

  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] bool has(std::string_view name) const { return std::ranges::count(items_, name, &Item::first) != 0; }
  Millis& at(std::string_view name) {
    const auto found = std::ranges::find(items_, name, &Item::first);
    return found != items_.end() ? found->second : items_.emplace_back(name, 0).second;
  }
  void add(const Amounts& other) {
    for (const auto& [name, amount] : other) at(name) += amount;
  }
  void raise_to(const Amounts& other) {
    for (const auto& [name, amount] : other) at(name) = std::max(Millis{at(name)}, amount);
  }
  void fill_from(const Amounts& other) {
    for (const auto& [name, amount] : other) {
      if (!has(name)) at(name) = amount;
    }
  }

  using Item = std::pair<std::string_view, Millis>;
  [[nodiscard]] const Item* begin() const { return items_.data(); }
  [[nodiscard]] const Item* end() const { return items_.data() + items_.size(); }

 private:
  absl::InlinedVector<Item, 4> items_;
};

struct Container {
  enum class Role : std::uint8_t { kRegular, kInit, kSidecar };
  Role role = Role::kRegular;
  Amounts requests;
  Amounts while_resizing;
};

using Containers = absl::InlinedVector<Container, 2>;

bool is_resize_infeasible(const Field& status) {
  bool infeasible = false;
  status["conditions"].for_each([&](const Field& condition) {
    infeasible |= condition["type"].view() == "PodResizePending" && condition["reason"].view() == "Infeasible";
  });
  return infeasible;
}

Container decode_container_demand(const Field& container, Container::Role role, const Field& status) {
  const Field resources = container["resources"];
  resources.allow_only("requests limits claims");
  Container decoded{role, Amounts(resources["requests"])};
  decoded.requests.fill_from(Amounts(resources["limits"]));
  decoded.while_resizing = decoded.requests;
  if (role == Container::Role::kInit) return decoded;
  status[role == Container::Role::kRegular ? "containerStatuses" : "initContainerStatuses"].for_each(
      [&](const Field& actual) {
        if (!actual["resources"].present() || actual["name"].view() != container["name"].view()) return;
        if (is_resize_infeasible(status)) decoded.while_resizing = {};
        decoded.while_resizing.raise_to(Amounts(actual["resources"]["requests"]));
        decoded.while_resizing.raise_to(Amounts(actual["allocatedResources"]));
      });
  return decoded;
}

// The most that the containers need at any one time.
Amounts peak_of(const Containers& containers, Amounts Container::*which, const Amounts& substitutes) {
  Amounts running;
  Amounts sidecars;
  Amounts starting;
  for (const Container& container : containers) {
    Amounts own = container.*which;
    own.fill_from(substitutes);
    if (container.role == Container::Role::kSidecar) sidecars.add(own);
    if (container.role != Container::Role::kInit) {
      running.add(own);
    } else {
      own.add(sidecars);
      starting.raise_to(own);
    }
  }
  running.raise_to(starting);
  return running;
}

Amounts pod_level_requests(const Field& resources, const Containers& containers) {
  resources.allow_only("requests limits claims");
  Amounts requests(resources["requests"]);
  if (const Amounts limits(resources["limits"]); !limits.empty()) {
    for (const auto& [name, amount] : peak_of(containers, &Container::requests, {})) {
      if ((name == kCpu || name == kMemory) && !requests.has(name)) requests.at(name) = amount;
    }
    requests.fill_from(limits);
  }
  return requests;
}

// While a pod-level resize is under way, the pod holds the most that its spec asks for and its node has given it.
void raise_to_held(Amounts& pod_level, const Field& status) {
  if (pod_level.empty() || !status["resources"].present()) return;
  Amounts held(status["resources"]["requests"]);
  held.raise_to(Amounts(status["allocatedResources"]));
  const bool spec_counts = !is_resize_infeasible(status);
  for (const auto& [name, amount] : held) {
    if (pod_level.has(name)) pod_level.at(name) = spec_counts ? std::max(Millis{pod_level.at(name)}, amount) : amount;
  }
}

PaddedRequests padded_from(Amounts amounts) {
  return {to_amount(kCpu, amounts.at(kCpu)), to_amount(kMemory, amounts.at(kMemory))};
}

Resources rounded(const Amounts& amounts) {
  Resources resources;
  for (const auto& [name, amount] : amounts) resources.set(name, to_amount(name, amount));
  return resources;
}

}  // namespace

Resources decode_resources(const Field& list) { return rounded(Amounts(list)); }

Demand decode_demand(const Field& spec, const Field& status) {
  Containers containers;
  spec["containers"].for_each([&](const Field& each) {
    containers.push_back(decode_container_demand(each, Container::Role::kRegular, status));
  });
  spec["initContainers"].for_each([&](const Field& each) {
    containers.push_back(decode_container_demand(
        each, each["restartPolicy"].view() == "Always" ? Container::Role::kSidecar : Container::Role::kInit, status));
  });
  Amounts pod_level = pod_level_requests(spec["resources"], containers);
  raise_to_held(pod_level, status);
  const Amounts overhead(spec["overhead"]);
  const auto total = [&](const Amounts& substitutes, Amounts overriding) {
    overriding.fill_from(peak_of(containers, &Container::while_resizing, substitutes));
    overriding.add(overhead);
    return overriding;
  };
  const Amounts real = total({}, pod_level);
  Amounts defaults;
  Amounts for_unrequested;
  for (const auto& [name, amount] : {std::pair(kCpu, kDefaultCpu), std::pair(kMemory, kDefaultMemory)}) {
    defaults.at(name) = amount;
    if (!real.has(name)) for_unrequested.at(name) = amount;
  }
  Demand demand{rounded(real)};
  demand.requests.pods = 1;
  demand.padded_when_incoming = padded_from(total(defaults, {}));
  demand.padded_when_placed =
      pod_level.empty() ? demand.padded_when_incoming : padded_from(total(for_unrequested, pod_level));
  return demand;
}

}  // namespace berth
