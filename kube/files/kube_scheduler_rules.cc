#include "kube/files/kube_scheduler_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <variant>

namespace berth {
namespace {

struct UpstreamPlugin {
  std::string_view name;
  bool takes_args = false;
  // Berth lets any filter be named at preFilter and any scorer at preScore. kube-scheduler does not.
  bool extends_pre_filter = false;
  bool extends_pre_score = false;
};

constexpr std::array<UpstreamPlugin, 20> kUpstreamPlugins = {{
    {"SchedulingGates"},
    {"PrioritySort"},
    {"NodeUnschedulable"},
    {"NodeName"},
    {"TaintToleration", false, false, true},
    {"NodeAffinity", true, true, true},
    {"NodePorts", false, true},
    {"NodeResourcesFit", true, true, true},
    {"VolumeRestrictions", false, true},
    {"NodeVolumeLimits", false, true},
    {"VolumeBinding", true, true, true},
    {"VolumeZone", false, true},
    {"PodTopologySpread", true, true, true},
    {"InterPodAffinity", true, true, true},
    {"DynamicResources", true, true},
    {"NodeDeclaredFeatures", false, true},
    {"DefaultPreemption", true},
    {"NodeResourcesBalancedAllocation", true, false, true},
    {"ImageLocality"},
    {"DefaultBinder"},
}};

// kube-scheduler v1.30 still writes these into its configuration.
constexpr std::array<std::string_view, 4> kRemovedVolumePlugins = {"EBSLimits", "GCEPDLimits", "AzureDiskLimits",
                                                                   "CinderLimits"};

const UpstreamPlugin* find_upstream(std::string_view name) {
  const auto* found = std::ranges::find(kUpstreamPlugins, name, &UpstreamPlugin::name);
  return found != kUpstreamPlugins.end() ? found : nullptr;
}

void drop_removed_plugins(PluginSet& set, std::vector<std::string>& warnings) {
  std::erase_if(set.enabled, [&](const PluginRef& plugin) {
    if (std::ranges::count(kRemovedVolumePlugins, plugin.name) == 0) return false;
    warnings.push_back(fmt::format("{}: {} is ignored: Kubernetes has removed it, and NodeVolumeLimits does its work",
                                   plugin.source.place(), plugin.name));
    return true;
  });
}

class RefusalFinder {
 public:
  std::vector<std::string> run(const SchedulerConfig& config) && {
    const LeaderElectionConfig& election = config.leader_election;
    if (election.enabled && 5 * election.renew_deadline <= 6 * election.retry_period)
      refuse(config.source["leaderElection"], "renewDeadline must exceed 1.2 times retryPeriod");
    for (const char* name : {"enableProfiling", "enableContentionProfiling", "delayCacheUntilActive"}) {
      const Settings field = config.source[name];
      if (field.present() && !std::holds_alternative<bool>(field.raw()->value)) refuse(field, "must be true or false");
    }
    for (const ProfileConfig& profile : config.profiles) check_profile(profile, config.profiles.size() == 1);
    check_extenders(config.source["extenders"]);
    return std::move(found_);
  }

 private:
  void refuse(const Settings& field, std::string_view cause) {
    found_.push_back(fmt::format("{}: kube-scheduler would refuse this: {}", field.place(), cause));
  }

  void check_profile(const ProfileConfig& profile, bool is_alone) {
    const Settings name = profile.source["schedulerName"];
    if (name.text().empty() && (name.present() || !is_alone)) refuse(name, "a name must be given");
    for (const auto& [point, extends] : {std::pair(Point::kPreFilter, &UpstreamPlugin::extends_pre_filter),
                                         std::pair(Point::kPreScore, &UpstreamPlugin::extends_pre_score)}) {
      const auto index = static_cast<std::size_t>(point);
      for (const PluginRef& plugin : profile.points[index].enabled) {
        if (const UpstreamPlugin* known = find_upstream(plugin.name); known != nullptr && !(known->*extends))
          refuse(plugin.source, fmt::format("its {} does not extend {}", plugin.name, kPointNames[index]));
      }
    }
    std::set<std::string> configured;
    for (const PluginArgs& each : profile.args) {
      const auto& [plugin, weight, source] = each.plugin;
      if (!configured.insert(plugin).second) refuse(source, plugin + " is configured twice");
      if (std::ranges::count(kRemovedVolumePlugins, plugin) != 0) refuse(source, plugin + " was removed");
      if (const UpstreamPlugin* known = find_upstream(plugin); known != nullptr && known->takes_args)
        check_args(plugin, source["args"]);
    }
  }

  void check_args(const std::string& plugin, const Settings& args) {
    for (const auto& [name, wanted] : {std::pair<const char*, std::string>("kind", plugin + "Args"),
                                       {"apiVersion", "kubescheduler.config.k8s.io/v1"}}) {
      if (!args[name].text().empty() && args[name].text() != wanted) refuse(args[name], "it must be " + wanted);
    }
    if (plugin == "NodeResourcesBalancedAllocation") {
      for (const Settings& resource : args["resources"].items()) {
        if (resource["weight"].number(1) > 1) refuse(resource["weight"], "it must be 1");
      }
    } else if (plugin == "NodeResourcesFit") {
      const Settings strategy = args["scoringStrategy"];
      if (strategy.present() && strategy["type"].text().empty()) refuse(strategy, "a type must be given");
      for (const Settings& group : args["ignoredResourceGroups"].items()) {
        if (group.text().find('/') != std::string::npos) refuse(group, "a group's name cannot have a slash");
      }
    } else if (plugin == "DefaultPreemption") {
      if (args["minCandidateNodesPercentage"].number(1) == 0 && args["minCandidateNodesAbsolute"].number(1) == 0)
        refuse(args, "both minCandidateNodes settings are 0");
    }
  }

  void check_extenders(const Settings& extenders) {
    std::set<std::string> managed;
    for (const Settings& extender : extenders.items()) {
      for (const Settings& resource : extender["managedResources"].items()) {
        const std::string name = resource["name"].text();
        if (name.find('/') == std::string::npos || name.find("kubernetes.io/") != std::string::npos)
          refuse(resource, name + " is not an extended resource");
        if (!managed.insert(name).second) refuse(resource, name + " is managed twice");
      }
    }
  }

  std::vector<std::string> found_;
};

}  // namespace

void drop_leftovers(SchedulerConfig& config) {
  for (ProfileConfig& profile : config.profiles) {
    drop_removed_plugins(profile.multi_point, config.warnings);
    for (PluginSet& set : profile.points) drop_removed_plugins(set, config.warnings);
    for (const char* point : {"placementGenerate", "placementScore", "podGroupPostFilter"}) {
      const Settings enabled = profile.source["plugins"][point]["enabled"];
      if (enabled.items().empty()) continue;
      config.warnings.push_back(
          fmt::format("{}: these plugins are ignored, because Berth's own plugin places gangs", enabled.place()));
    }
    for (PluginArgs& each : profile.args) {
      const UpstreamPlugin* known = find_upstream(each.plugin.name);
      if (known == nullptr || known->takes_args || !each.args.present()) continue;
      config.warnings.push_back(
          fmt::format("{}: {} takes no arguments, so they are ignored", each.plugin.source.place(), each.plugin.name));
      each.args = {};
    }
  }
}

std::vector<std::string> refused_by_kube_scheduler(const SchedulerConfig& config) {
  return RefusalFinder().run(config);
}

std::vector<std::string> plugins_unknown_to_kube_scheduler(const SchedulerConfig& config) {
  std::set<std::string> names;
  const auto collect = [&](const PluginSet& set) {
    for (const PluginRef& plugin : set.enabled) {
      if (find_upstream(plugin.name) == nullptr) names.insert(plugin.name);
    }
  };
  for (const ProfileConfig& profile : config.profiles) {
    collect(profile.multi_point);
    std::ranges::for_each(profile.points, collect);
  }
  return {names.begin(), names.end()};
}

}  // namespace berth
