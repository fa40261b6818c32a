#include <algorithm>

#include "framework/plugin/explain.h"
#include "framework/plugin/group.h"
#include "framework/profile/plugin_order.h"
#include "framework/profile/profile.h"

namespace berth {

class Profile::Builder {
 public:
  Builder(Profile& profile, const Registry& registry, const ProfileConfig& config)
      : profile_(profile), registry_(registry), config_(config), order_(registry, config) {}

  void make_plugins(Handle& handle, std::vector<std::string>& warnings) {
    for (const PluginOrder::Choice& choice : order_.all()) {
      if (slot_of(choice.entry) != nullptr) continue;
      if (profile_.slots_.size() == 64) config_.source.reject("a profile can have at most 64 plugins");
      profile_.slots_.push_back({choice.entry, choice.entry->make({handle, profile_, args_for(choice.entry)})});
      if (choice.source.present() && !choice.entry->warning.empty()) warnings.push_back(choice.entry->warning);
    }
    for (const PluginArgs& args : config_.args) {
      const Registry::Entry* entry = registry_.find(args.plugin.name);
      if (slot_of(entry) != nullptr) continue;
      warnings.push_back("profile " + profile_.name_ + " has arguments for " + args.plugin.name +
                         (entry != nullptr ? ", which it does not enable" : ", but there is no such plugin"));
    }
    warn_of_unknown_disabled(config_.multi_point, warnings);
    for (const PluginSet& set : config_.points) warn_of_unknown_disabled(set, warnings);
  }

  void fill_points() {
    Points& points = profile_.points_;
    // A configuration may name a plugin at a point that only kube-scheduler's version of it uses. That is accepted if
    // Berth's version serves the related point that is given in angle brackets.
    fill<PostFilterPlugin>(Point::kPreEnqueue, points.pre_enqueue);
    fill(Point::kQueueSort, points.queue_sort);
    fill<FilterPlugin>(Point::kPreFilter, points.pre_filter);
    fill(Point::kFilter, points.filter);
    fill(Point::kPostFilter, points.post_filter);
    fill<ScorePlugin>(Point::kPreScore, points.pre_score);
    fill(Point::kScore, points.score);
    fill(Point::kReserve, points.reserve);
    fill(Point::kPermit, points.permit);
    fill(Point::kPreBind, points.pre_bind);
    fill(Point::kBind, points.bind);
    fill(Point::kPostBind, points.post_bind);
    const auto find_all = [&]<class T>(std::vector<Enabled<T>>& point) {
      for (const Slot& slot : profile_.slots_) {
        if (auto* plugin = dynamic_cast<T*>(slot.plugin.get()))
          point.push_back({plugin, PluginMask{1} << (&slot - profile_.slots_.data())});
      }
    };
    find_all(points.explain);
    find_all(points.group);
    find_all(points.victim);
    // These cannot work without the state that the earlier point prepares.
    require(points.filter, points.pre_filter);
    require(points.reserve, points.pre_filter);
    require(points.pre_bind, points.pre_filter);
    require(points.score, points.pre_score);
    require(points.filter, points.tier);
    if (points.queue_sort.size() != 1) config_.source.reject("a profile needs exactly one queueSort plugin");
    if (points.bind.empty()) config_.source.reject("a profile needs a bind plugin");
  }

 private:
  // Working configurations often disable plugins that Kubernetes has since removed.
  void warn_of_unknown_disabled(const PluginSet& set, std::vector<std::string>& warnings) const {
    for (const PluginRef& plugin : set.disabled) {
      if (plugin.name != "*" && registry_.find(plugin.name) == nullptr)
        warnings.push_back("profile " + profile_.name_ + " disables " + plugin.name + ", but there is no such plugin");
    }
  }

  const Slot* slot_of(const Registry::Entry* entry) const {
    const auto found = std::ranges::find(profile_.slots_, entry, &Slot::entry);
    return found != profile_.slots_.end() ? &*found : nullptr;
  }

  Settings args_for(const Registry::Entry* entry) const {
    const PluginArgs* found = nullptr;
    for (const PluginArgs& args : config_.args) {
      if (registry_.find(args.plugin.name) != entry) continue;
      if (found != nullptr) args.plugin.source.reject("plugin \"" + entry->name + "\" is configured twice");
      found = &args;
    }
    return found != nullptr ? found->args : Settings();
  }

  template <class Companion = void, class T>
  void fill(Point point, std::vector<Enabled<T>>& list) {
    for (const PluginOrder::Choice& choice : order_.named_at(point)) {
      Plugin* plugin = slot_of(choice.entry)->plugin.get();
      using Other = std::conditional_t<std::is_void_v<Companion>, T, Companion>;
      if (dynamic_cast<T*>(plugin) != nullptr || dynamic_cast<Other*>(plugin) != nullptr) continue;
      choice.source.reject("plugin \"" + choice.entry->name + "\" does not extend " +
                           std::string(kPointNames[static_cast<std::size_t>(point)]));
    }
    for (const PluginOrder::Choice& choice : order_.at(point)) {
      const Slot* slot = slot_of(choice.entry);
      if (auto* plugin = dynamic_cast<T*>(slot->plugin.get())) {
        list.push_back({plugin, PluginMask{1} << (slot - profile_.slots_.data()), choice.weight});
      }
    }
  }

  template <class T, class Needed>
  static void require(const std::vector<Enabled<T>>& users, std::vector<Enabled<Needed>>& list) {
    for (const Enabled<T>& user : users) {
      auto* plugin = dynamic_cast<Needed*>(user.plugin);
      if (plugin && std::ranges::count(list, user.bit, &Enabled<Needed>::bit) == 0) list.push_back({plugin, user.bit});
    }
  }

  Profile& profile_;
  const Registry& registry_;
  const ProfileConfig& config_;
  PluginOrder order_;
};

Profile::Profile(const Registry& registry, ProfileConfig config, Handle& handle, std::vector<std::string>& warnings)
    : name_(config.scheduler_name) {
  for (const Registry::Rewrite& rewrite : registry.rewrites()) rewrite(config);
  Builder builder(*this, registry, config);
  builder.make_plugins(handle, warnings);
  builder.fill_points();
}

}  // namespace berth
