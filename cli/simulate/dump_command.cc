#include <spdlog/spdlog.h>

#include <iostream>
#include <utility>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/progress.h"
#include "kube/client/list_objects.h"
#include "simulation/input/record_decoder.h"
#include "simulation/input/redaction.h"

namespace berth {

// A dump that breaks off lacks its last line, so it cannot be mistaken for a whole one.
int execute(const DumpFlags& flags, const Registry& registry) {
  SchedulerConfig config = options_from_config(flags.config).config;
  const Connection connection = connect_to(flags.kubeconfig, flags.context, flags.release, config);
  const Schema schema = schema_for(registry, config);
  std::vector<std::string> kept = flags.kept_annotations;
  constexpr std::string_view kAnnotations = "metadata.annotations.";
  for (const auto* fields : {&schema.pod_fields, &schema.node_fields}) {
    for (const ExtraField& field : *fields) {
      if (field.path.starts_with(kAnnotations)) kept.push_back(field.path.substr(kAnnotations.size()));
    }
  }
  simulation::Redactor redactor(std::move(kept));
  std::vector<std::string> forbidden;
  {
    Progress progress;
    std::size_t count = 0;
    std::cout << R"({"apiVersion":"v1","kind":"List","items":[)";
    forbidden = list_objects(
        connection, simulation::simulated_kinds(schema), [&](const KindSpec& kind, simdjson::dom::element object) {
          if (kind.name == "ControllerRevision" && !simulation::is_template_revision(Field(object))) return;
          std::cout << (count++ == 0 ? "\n" : ",\n") << redactor.redact(object, kind.api_version, kind.name);
          progress.show("Dumping", count, "objects");
        });
    std::cout << "\n]}\n";
  }
  for (const std::string& kind : forbidden) spdlog::warn("this account may not list {}, so the dump has none", kind);
  if (config.release.minor != KubernetesRelease().minor)
    spdlog::info("read this dump with --kubernetes-version 1.{}", config.release.minor);
  return 0;
}

}  // namespace berth
