#include "kube/client/snapshot.h"

#include <absl/status/status.h>

#include <chrono>
#include <stdexcept>
#include <utility>

#include "framework/json/field.h"
#include "kube/client/kind_watcher.h"
#include "kube/client/server_json.h"

namespace berth {

std::vector<Object> read_snapshot(const Connection& connection, const Schema& schema) {
  std::vector<Object> objects;
  for (auto kind = schema.kinds.rbegin(); kind != schema.kinds.rend(); ++kind) {
    const auto keep = [&](std::vector<Change> changes) {
      for (Change& change : changes) objects.push_back(std::move(change.object));
    };
    const absl::Status status = KindWatcher(connection, schema, *kind, {.deliver = keep, .watches = false}).list_once();
    if (!status.ok()) throw std::runtime_error(std::string(status.message()));
  }
  return objects;
}

absl::StatusOr<std::string> read_cluster_id(const Connection& connection) {
  const ApiResponse response =
      ApiReader(connection).get(object_path("v1", "", "namespaces", "kube-system"), std::chrono::seconds(10));
  simdjson::dom::parser parser;
  return read_if_ok(response.status,
                    [&] { return Field(parse_json(parser, response.body))["metadata"]["uid"].required_text(); });
}

}  // namespace berth
