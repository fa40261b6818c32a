// Lists a cluster's pods and nodes as protobuf and as JSON. Prints the name of each that differs, and then their count.
// Usage: compare-encodings KUBECONFIG

#include <iostream>

#include "framework/profile/enabled_plugins.h"
#include "framework/support/check.h"
#include "kube/client/snapshot.h"
#include "plugins/builtin.h"
#include "tests/support/wire_encoding.h"

int main(int count, char** arguments) {
  using namespace berth;
  BERTH_CHECK(count == 2);
  const Connection connection = load_connection(arguments[1], "");
  Schema schema = schema_for(builtin_registry(), {});
  std::erase_if(schema.kinds, [&](const KindInfo& kind) { return wire_list_type(schema, kind) == nullptr; });
  const std::vector<Object> from_wire = read_snapshot(connection, schema);
  schema.keeps_json = true;
  const std::vector<Object> from_json = read_snapshot(connection, schema);
  BERTH_CHECK(from_wire.size() == from_json.size());
  for (std::size_t i = 0; i < from_wire.size(); ++i) {
    const Pod* pod = object_as<Pod>(&from_json[i]);
    if (!are_decoded_alike(from_wire[i], from_json[i]))
      std::cout << (pod != nullptr ? pod->key() : object_as<Node>(&from_json[i])->name) << '\n';
  }
  std::cout << from_wire.size() << '\n';
}
