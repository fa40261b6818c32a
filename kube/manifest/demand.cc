#include "kube/manifest/demand.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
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
  // What the kubelet has allotted to the container, and what it runs with. Nothing if its status does not say.
  std::optional<Amounts> allocated;
  std::optional<Amounts> actual;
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
  status[role == Container::Role::kRegular ? "containerStatuses" : "initContainerStatuses"].for_each(
      [&](const Field& each) {
        if (each["name"].view() != container["name"].view()) return;
        if (each["allocatedResources"].present()) decoded.allocated = Amounts(each["allocatedResources"]);
        if (each["resources"].present()) decoded.actual = Amounts(each["resources"]["requests"]);
      });
  return decoded;
}

// The most that the containers need at any one time, if each needs `amounts_of` it.
template <class AmountsOf>
Amounts peak_of(const Containers& containers, const AmountsOf& amounts_of, const Amounts& substitutes) {
  Amounts running;
  Amounts sidecars;
  Amounts starting;
  for (const Container& container : containers) {
    Amounts own = std::invoke(amounts_of, container);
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

// Up to 1.36, each container that is being resized counts with the most of its spec and its status.
Amounts sum_of_maxima(const Containers& containers, const Field& status, const Amounts& substitutes) {
  const auto most = [&](const Container& each) {
    if (each.role == Container::Role::kInit || !each.actual) return each.requests;
    Amounts amounts = is_resize_infeasible(status) ? Amounts() : each.requests;
    amounts.raise_to(*each.actual);
    if (each.allocated) amounts.raise_to(*each.allocated);
    return amounts;
  };
  return peak_of(containers, most, substitutes);
}

// From 1.37 the spec and the two kinds of status are each summed first, so containers that swap sizes need no more
// room.
Amounts maximum_of_sums(const Containers& containers, const Field& status, const Amounts& substitutes) {
  const bool is_infeasible = is_resize_infeasible(status);
  const auto wanted = [&](const Container& each) { return is_infeasible ? Amounts() : each.requests; };
  const auto allocated = [&](const Container& each) { return each.allocated ? *each.allocated : wanted(each); };
  const auto actual = [&](const Container& each) {
    return each.actual && !each.actual->empty() ? *each.actual : allocated(each);
  };
  Amounts most = is_infeasible ? Amounts() : peak_of(containers, wanted, substitutes);
  const bool has_totals = status["allocatedResources"].present() && status["resources"]["requests"].present();
  most.raise_to(has_totals ? Amounts(status["allocatedResources"]) : peak_of(containers, allocated, substitutes));
  most.raise_to(has_totals ? Amounts(status["resources"]["requests"]) : peak_of(containers, actual, substitutes));
  return most;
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

// While a pod-level resize is under way, the pod takes the most that its spec asks for and its node has given it.
void raise_to_given(Amounts& pod_level, const Field& status) {
  if (pod_level.empty() || !status["resources"].present()) return;
  Amounts given(status["resources"]["requests"]);
  given.raise_to(Amounts(status["allocatedResources"]));
  const bool spec_counts = !is_resize_infeasible(status);
  for (const auto& [name, amount] : given) {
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

Demand decode_demand(const Field& spec, const Field& status, const KubernetesRelease& release) {
  Containers containers;
  spec["containers"].for_each([&](const Field& each) {
    containers.push_back(decode_container_demand(each, Container::Role::kRegular, status));
  });
  spec["initContainers"].for_each([&](const Field& each) {
    containers.push_back(decode_container_demand(
        each, each["restartPolicy"].view() == "Always" ? Container::Role::kSidecar : Container::Role::kInit, status));
  });
  Amounts pod_level = pod_level_requests(spec["resources"], containers);
  raise_to_given(pod_level, status);
  const Amounts overhead(spec["overhead"]);
  const auto total = [&](const Amounts& substitutes, Amounts overriding) {
    overriding.fill_from((release.at_least(37) ? maximum_of_sums : sum_of_maxima)(containers, status, substitutes));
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
