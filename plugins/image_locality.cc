#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/plugin/planner.h"
#include "plugins/entries.h"

namespace berth {
namespace {

constexpr std::int64_t kLeastBytes = std::int64_t{23} << 20U;
constexpr std::int64_t kMostBytesPerContainer = std::int64_t{1000} << 20U;

class ImageIndex final : public ClusterIndex {
 public:
  struct Image {
    std::int64_t size_bytes = 0;  // As first reported.
    absl::flat_hash_set<NodeId> nodes;
  };

  explicit ImageIndex(const Cluster& /*cluster*/) {}

  void node_changed(const NodeInfo& info, const Node* before) override {
    if (before != nullptr && info.node && before->images == info.node->images) return;
    ++revision_;
    if (before != nullptr) {
      for (const NodeImage& image : before->images) {
        const auto found = images_.find(image.name);
        if (found != images_.end() && found->second.nodes.erase(info.id) != 0 && found->second.nodes.empty())
          images_.erase(found);
      }
    }
    if (!info.node) return;
    for (const NodeImage& image : info.node->images)
      images_.try_emplace(image.name, Image{image.size_bytes}).first->second.nodes.insert(info.id);
  }

  // An untagged name means `latest`.
  [[nodiscard]] const Image* find(const std::string& name) const {
    if (images_.empty()) return nullptr;
    const std::size_t last = name.find_last_of(":/");
    const auto found =
        last != std::string::npos && name[last] == ':' ? images_.find(name) : images_.find(name + ":latest");
    return found != images_.end() ? &found->second : nullptr;
  }

  [[nodiscard]] std::uint64_t revision() const { return revision_; }

 private:
  absl::flat_hash_map<std::string, Image> images_;
  std::uint64_t revision_ = 0;
};

class ImageLocality final : public ScorePlugin {
 public:
  explicit ImageLocality(const PluginContext& context)
      : cluster_(context.handle.cluster()),
        index_(context.handle.cluster().index<ImageIndex>()),
        counts_volumes_(context.handle.release().at_least(36)),
        volumes_raise_most_(context.handle.release().at_least(37)) {
    context.args.allow_only({});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }

  std::int64_t score(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return score_for(*pod.shape, node);
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    planner.depends_on({});
    planner.score_by(CacheKey::of(pod.shape->images, pod.shape->volume_images, pod.shape->container_count), [&] {
      return Column{.value = [this, shape = pod.shape](const NodeInfo& node) { return score_for(*shape, node); },
                    .revision = [this] { return index_.revision(); },
                    .cells = [this, shape = pod.shape] { return scoring_nodes(*shape); }};
    });
  }

 private:
  using Images = absl::InlinedVector<const ImageIndex::Image*, 4>;

  // Those of the pod's images that some node holds.
  [[nodiscard]] Images images_of(const PodShape& shape) const {
    Images images;
    const auto look_up = [&](const std::string& name) {
      if (const ImageIndex::Image* image = index_.find(name)) images.push_back(image);
    };
    std::ranges::for_each(shape.images, look_up);
    if (counts_volumes_) std::ranges::for_each(shape.volume_images, look_up);
    return images;
  }

  [[nodiscard]] std::int32_t score_for(const PodShape& shape, const NodeInfo& node) const {
    return score_with(shape, images_of(shape),
                      [&](const ImageIndex::Image& image) { return image.nodes.contains(node.id); });
  }

  // The score of a node that holds the images for which `is_held` is true.
  template <class IsHeld>
  [[nodiscard]] std::int32_t score_with(const PodShape& shape, const Images& images, IsHeld&& is_held) const {
    const std::int64_t sources = shape.container_count + (volumes_raise_most_ ? std::ssize(shape.volume_images) : 0);
    const std::int64_t most = kMostBytesPerContainer * std::max<std::int64_t>(sources, 1);
    std::int64_t bytes = 0;
    for (const ImageIndex::Image* image : images) {
      if (!is_held(*image)) continue;
      const double share = static_cast<double>(image->nodes.size()) / static_cast<double>(cluster_.node_count());
      bytes += static_cast<std::int64_t>(
          std::clamp(static_cast<double>(image->size_bytes) * share, 0.0, static_cast<double>(most)));
    }
    return static_cast<std::int32_t>(kMaxNodeScore * (std::clamp(bytes, kLeastBytes, most) - kLeastBytes) /
                                     (most - kLeastBytes));
  }

  [[nodiscard]] Column::Cells scoring_nodes(const PodShape& shape) const {
    Column::Cells cells;
    const Images images = images_of(shape);
    // An image counts by the share of nodes that hold it, so in a large cluster most are worth nothing.
    if (score_with(shape, images, [](const ImageIndex::Image& /*image*/) { return true; }) == 0) return cells;
    for (const ImageIndex::Image* listed : images) {
      for (const NodeId node : listed->nodes) {
        const auto is_held = [&](const ImageIndex::Image& image) {
          return &image == listed || image.nodes.contains(node);
        };
        cells.emplace_back(node, score_with(shape, images, is_held));
      }
    }
    return cells;
  }

  const Cluster& cluster_;
  const ImageIndex& index_;
  bool counts_volumes_;
  bool volumes_raise_most_;  // Each then raises the size that earns the full score, as a container does.
};

}  // namespace

void add_image_locality(Registry& registry) { registry.add(default_entry<ImageLocality>("ImageLocality")); }

}  // namespace berth
