#include "cli/inputs.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "cli/progress.h"
#include "kube/client/http_extender.h"
#include "kube/files/manifest_loader.h"
#include "kube/files/scheduler_config.h"

namespace berth {

SchedulerOptions options_from_config(const std::string& path) {
  SchedulerOptions options;
  if (!path.empty()) options.config = read_scheduler_config(path);
  options.extenders = make_extenders(options.config.extenders);
  return options;
}

std::vector<Object> load_files(const std::vector<std::string>& paths, const Schema& schema, Time now) {
  LoadedCluster loaded = [&] {
    Progress progress;
    ManifestLoader loader(schema, {now, [&](std::size_t objects) { progress.show("Loading", objects, "objects"); }});
    for (const std::string& path : paths) loader.add_path(path);
    return loader.finish();
  }();
  for (const std::string& warning : loaded.warnings) spdlog::warn("{}", warning);
  const auto describe = [](std::string* out, const auto& kind) {
    *out += fmt::format("{} {}", kind.second, kind.first);
  };
  if (!loaded.skipped.empty())
    spdlog::info("skipped kinds that Berth does not read: {}", absl::StrJoin(loaded.skipped, ", ", describe));
  return std::move(loaded.objects);
}

Onlooker::Onlooker(const Registry& registry, SchedulerOptions options, const std::vector<Object>& objects, Time now)
    : scheduler_(registry, std::move(options), {this}) {
  log_warnings(scheduler_);
  for (const Object& object : objects) scheduler_.apply({object}, now);
}

void log_warnings(const Scheduler& scheduler) {
  for (const std::string& warning : scheduler.warnings()) spdlog::warn("{}", warning);
}

}  // namespace berth
