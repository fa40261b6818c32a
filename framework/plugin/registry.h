#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/config/config.h"
#include "framework/plugin/handle.h"
#include "framework/plugin/kernel.h"
#include "framework/plugin/plugin.h"

namespace berth {

struct PluginContext {
  Handle& handle;
  Profile& profile;  // Still being built: keep the reference, and use it in cycles.
  Settings args;     // Absent when the configuration has none.
};

// The plugins that a scheduler binary has.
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
  void add_kernel(const Kernel& kernel) { kernels_.push_back(kernel); }
  // Edits each profile before it is built, to give older spellings their meaning.
  using Rewrite = std::function<void(ProfileConfig&)>;
  void add_rewrite(Rewrite rewrite) { rewrites_.push_back(std::move(rewrite)); }

  [[nodiscard]] const Entry* find(std::string_view name) const;
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  [[nodiscard]] const std::vector<Kernel>& kernels() const { return kernels_; }
  [[nodiscard]] const std::vector<Rewrite>& rewrites() const { return rewrites_; }

 private:
  std::vector<Rewrite> rewrites_;
  std::vector<Entry> entries_;
  std::vector<Kernel> kernels_;
};

}  // namespace berth
