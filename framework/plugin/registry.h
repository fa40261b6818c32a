#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/controller.h"
#include "framework/plugin/handle.h"
#include "framework/plugin/holds.h"
#include "framework/plugin/kernel.h"
#include "framework/plugin/plugin.h"
#include "framework/plugin/records.h"
#include "framework/plugin/schema.h"

namespace berth {

class SimulatedCluster;
class StandIn;

struct PluginContext {
  Handle& handle;
  Profile& profile;  // Still being built: keep the reference, and use it in cycles.
  Settings args;     // Absent when the configuration has none.
};

using PluginNames = std::set<std::string, std::less<>>;

// The plugins that a scheduler binary has, and what each brings along. Fill it before run_app; it is only read later.
class Registry {
 public:
  struct Entry {
    std::string name;
    // Throws InputError for bad arguments. Called once for each profile that enables the plugin.
    std::function<std::unique_ptr<Plugin>(const PluginContext&)> make;
    bool on_by_default = false;
    std::int32_t default_weight = 1;
    std::vector<std::string> aliases;
    std::string warning;  // Logged when a configuration enables the plugin by name.
  };

  // Default plugins run in the order in which they were added.
  void add(Entry entry);
  // For a plugin that is off by default and whose constructor takes a PluginContext.
  template <class T>
  void add(std::string name) {
    add({std::move(name), [](const PluginContext& context) { return std::make_unique<T>(context); }});
  }
  // `make` is called once for each scheduler in which a profile enables `plugin`.
  using MakeHolds = std::function<std::unique_ptr<HoldSource>(Handle&)>;
  void add_holds(std::string plugin, MakeHolds make) { hold_sources_.emplace_back(std::move(plugin), std::move(make)); }
  [[nodiscard]] const std::vector<std::pair<std::string, MakeHolds>>& hold_sources() const { return hold_sources_; }
  void add_kernel(const Kernel& kernel) { kernels_.push_back(kernel); }
  // Edits each profile before it is built, to give older spellings their meaning.
  using Rewrite = std::function<void(ProfileConfig&)>;
  void add_rewrite(Rewrite rewrite) { rewrites_.push_back(std::move(rewrite)); }

  // What follows belongs to the plugin that is named, and takes effect only while some profile enables that plugin.

  // Has objects of type T listed and watched in a cluster and read from files, for any of `plugins`. They appear in
  // the Cluster. schema.h describes the other arguments.
  template <class T>
  void add_kind(const PluginNames& plugins, KindSpec spec, DecodeKind<T> decode, CompareKind<T> is_alike = nullptr) {
    const KindInfo kind = make_kind<T>(std::move(spec), std::move(decode), std::move(is_alike));
    for (const std::string& plugin : plugins) kinds_.emplace_back(plugin, kind);
  }
  // Keeps a field that the core does not decode, if it is set. A waiting pod is tried again when its own field changes.
  void read_pod_field(std::string plugin, std::string path, FieldScope scope = FieldScope::kShape) {
    pod_fields_.emplace_back(std::move(plugin), ExtraField{std::move(path), scope});
  }
  void read_node_field(std::string plugin, std::string path) {
    node_fields_.emplace_back(std::move(plugin), ExtraField{std::move(path)});
  }
  // For `berth rbac`. The rights to list and watch a kind need no mention.
  void add_rights(std::string plugin, Right right) { rights_.emplace_back(std::move(plugin), std::move(right)); }
  // `make` is called once for each scheduler, after its plugins have been made and before it sees any object.
  using MakeController = std::function<std::unique_ptr<Controller>(Handle&)>;
  void add_controller(std::string plugin, MakeController make) {
    controllers_.emplace_back(std::move(plugin), std::move(make));
  }
  template <class T>
  void add_controller(std::string plugin) {
    add_controller(std::move(plugin), [](Handle& handle) { return std::make_unique<T>(handle); });
  }
  // Gives `simulate` the plugin's part: see stand_in.h. With an empty name, the stand-in is always made.
  using MakeStandIn = std::function<std::unique_ptr<StandIn>(SimulatedCluster&)>;
  void add_stand_in(std::string plugin, MakeStandIn make) {
    stand_ins_.emplace_back(std::move(plugin), std::move(make));
  }
  // Gives `berth run` and `berth rbac` a flag with a value, which Handle::flag returns. It is for what belongs to the
  // installation and not to a profile.
  struct Flag {
    std::string name;  // With its dashes.
    std::string help;
    std::function<std::string(const std::string& value)> check;  // May be null. Returns what is wrong, or nothing.
  };
  void add_flag(Flag flag) { flags_.push_back(std::move(flag)); }

  // Things with the names of the plugins that they belong to.
  template <class T>
  using Owned = std::vector<std::pair<std::string, T>>;

  [[nodiscard]] Schema schema(const PluginNames& enabled) const;
  [[nodiscard]] const Owned<MakeController>& controllers() const { return controllers_; }
  [[nodiscard]] const Owned<MakeStandIn>& stand_ins() const { return stand_ins_; }
  [[nodiscard]] const std::vector<Flag>& flags() const { return flags_; }
  [[nodiscard]] const Entry* find(std::string_view name) const;
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const std::vector<Kernel>& kernels() const { return kernels_; }
  [[nodiscard]] const std::vector<Rewrite>& rewrites() const { return rewrites_; }

 private:
  std::vector<Rewrite> rewrites_;
  std::vector<Entry> entries_;
  std::vector<Kernel> kernels_;
  Owned<KindInfo> kinds_;
  Owned<ExtraField> pod_fields_;
  Owned<ExtraField> node_fields_;
  Owned<Right> rights_;
  Owned<MakeController> controllers_;
  Owned<MakeStandIn> stand_ins_;
  std::vector<Flag> flags_;
  std::vector<std::pair<std::string, MakeHolds>> hold_sources_;
};

}  // namespace berth
