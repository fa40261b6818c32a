#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/registry.h"

namespace berth::queues {

inline constexpr const char* kPluginName = "Queues";

enum class Api : std::uint8_t { kBerth, kVolcano, kElasticQuota };

// By resource. Unlike Resources, it tells zero from absent.
using Amounts = std::map<std::string, std::int64_t>;

struct Quota {
  Labels nodes;  // It counts only on the nodes that have these labels.
  Amounts guaranteed;
  Amounts never_lent;
  Amounts limit;

  bool operator==(const Quota&) const = default;
};

// A Queue of Berth's or Volcano's, or an ElasticQuota.
struct QueueObject : Meta {
  struct Spec {
    std::string parent;
    std::vector<std::string> namespaces;
    LabelSelector namespace_selector = LabelSelector::nothing();
    std::vector<Quota> quotas;
    std::int32_t weight = 1;
    std::int32_t priority = 0;
    std::optional<Duration> min_runtime;
    bool is_reclaimable = true;
    std::string state;                    // Volcano's, from its status.
    std::vector<std::string> unhonoured;  // One sentence for each field that Berth cannot honour.

    bool operator==(const Spec&) const = default;
  };

  // Volcano keeps a queue that stands for the cluster itself.
  [[nodiscard]] bool is_root() const { return api == Api::kVolcano && name == "root"; }
  [[nodiscard]] bool is_alike(const QueueObject& other) const {
    return uid == other.uid && spec == other.spec && unreadable == other.unreadable;
  }

  Api api = Api::kBerth;
  Spec spec;
};

// The Cluster tells kinds apart by their C++ type.
struct BerthQueue : QueueObject {};
struct VolcanoQueue : QueueObject {};
struct ElasticQuota : QueueObject {};
// Kueue's. All that is read is that a namespace has one.
struct LocalQueue : Meta {};

// Null if `object` is null or of none of the three kinds.
[[nodiscard]] const QueueObject* as_queue(const Object* object);
[[nodiscard]] const KindSpec& kind_of(Api api);
// The resource's key in a Volcano Queue.
[[nodiscard]] std::string volcano_name_of(std::string_view resource);

void add_queue_kinds(Registry& registry);

}  // namespace berth::queues
