#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plugins/devices/inventory.h"
#include "plugins/packing/pod_mix.h"

namespace berth::packing {

inline constexpr std::size_t kMostPortions = 64;
inline constexpr std::int32_t kWholeGpu = 1000;

// What pods ask for one at a time: a GPU, a share or a partition.
struct Portion {
  Want want;
  std::optional<std::vector<std::shared_ptr<devices::Selector>>>
      selectors;            // Nothing if no class of devices serves it.
  std::string family;       // The driver or the resource. Its portions compete for the same GPUs.
  double size = kWholeGpu;  // In thousandths of a GPU.
};

// What is free on a node, for each portion.
struct Holding {
  std::array<float, kMostPortions> times{};  // How many can be had at once, at one for each shared GPU.
  std::array<float, kMostPortions> free{};   // All that is free on the GPUs that have room for one.
};

// One piece of hardware: a device, or all partitions that draw on one set of counters.
struct Gpu {
  // Millionths of each capacity or counter.
  using Levels = absl::InlinedVector<std::int32_t, 4>;
  struct Way {
    std::uint16_t portion = 0;
    std::uint16_t place = 0;  // Of the device in its slice.
    Levels takes;
  };

  [[nodiscard]] std::int32_t free() const;  // In thousandths.
  [[nodiscard]] bool has_room_for(const Way& way) const;
  void take(const Way& way);
  // `sign` is 1 or -1.
  void add_to(Holding& holding, float sign) const;

  const std::vector<Way>* ways = nullptr;  // In order of portion.
  const devices::ResourceSlice* slice = nullptr;
  Levels left;
};

struct NodeGpus {
  std::vector<Gpu> gpus;  // The devices, full ones too.
  Holding holding;        // With the extended resources.
  float capacity = 0;     // In thousandths, as is the next.
  float free = 0;
};

// Describes nodes' GPUs by the portions that they have room for. Devices that several nodes reach are left out, since
// no choice of a node spares them.
class GpuSurvey {
 public:
  explicit GpuSurvey(Cluster& cluster) : cluster_(cluster), inventory_(cluster.index<devices::Inventory>()) {}

  // Numbers the want's portion, unless there are too many. Call it only before any node is described.
  std::optional<std::size_t> add(const Want& want);
  [[nodiscard]] std::optional<std::size_t> find(const Want& want) const;
  [[nodiscard]] const std::vector<Portion>& portions() const { return portions_; }
  // It is good until the node changes.
  void describe(const NodeInfo& node, NodeGpus& found);
  // For each portion, the thousandths that the node would have for it if it were empty.
  [[nodiscard]] std::array<float, kMostPortions> supply(const Node& node, const NodeGpus& gpus) const;

 private:
  struct Hardware {
    std::vector<std::size_t> places;
    std::vector<std::size_t> counters;  // Empty unless the devices are partitions.
    std::vector<Gpu::Way> ways;
  };
  using Blueprint = std::vector<Hardware>;  // Of the slices that have one layout.

  const Blueprint& blueprint_of(const devices::Part& part);
  void add_ways(const devices::Part& part, std::size_t portion, Hardware& hardware);

  Cluster& cluster_;
  devices::Inventory& inventory_;
  std::vector<Portion> portions_;
  absl::flat_hash_map<std::string, std::size_t> numbers_;
  // By the serial of the layout or, with counters, of the slice.
  absl::node_hash_map<std::uint64_t, Blueprint> blueprints_;
};

}  // namespace berth::packing
