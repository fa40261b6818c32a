#include <absl/status/statusor.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/json_writer.h"
#include "cli/logging.h"
#include "cli/table.h"
#include "framework/ledger/bound_pods.h"
#include "framework/scheduler/tallies.h"
#include "framework/support/input_error.h"
#include "kube/client/snapshot.h"
#include "storage/ledger_store.h"

namespace berth {
namespace {

using Json = nlohmann::ordered_json;

// A running scheduler's ledger trails the cluster a little, so only a difference that lasts is reported.
constexpr int kComparisons = 3;

StoredLedger read_ledger(const std::string& data_dir) {
  absl::StatusOr<StoredLedger> ledger = LedgerStore::read(data_dir);
  if (absl::IsNotFound(ledger.status())) throw InputError(std::string(ledger.status().message()));
  if (!ledger.ok()) throw std::runtime_error(std::string(ledger.status().message()));
  return std::move(*ledger);
}

Json amounts_of(const Resources& requests) {
  Json amounts = Json::object();
  requests.for_each([&](std::string_view name, std::int64_t amount) {
    if (name != kPods) amounts[std::string(name)] = format_amount(name, amount);
  });
  return amounts;
}

void show(const StoredLedger& ledger, bool as_json) {
  const auto& [format, cluster, position, lost_history] = ledger.header;
  Json out = {{"format", format},
              {"cluster", cluster},
              {"epoch", std::to_string(position.epoch)},
              {"sequence", position.sequence},
              {"grants", Json::array()},
              {"tallies", Json::array()},
              {"records", ledger.state.records}};
  Table grants({"OPEN GRANT", "VERSION", "NODE"});
  Table tallies({"TALLY", "BOUND", "GRANTED"});
  Table records({"RECORD", "BYTES"});
  for (const auto& [key, tally] : ledger.state.tallies()) {
    out["tallies"].push_back({{"key", key}, {"bound", tally.bound}, {"granted", tally.granted}});
    tallies.add({key, std::to_string(tally.bound), std::to_string(tally.granted)});
  }
  for (const auto& [key, value] : ledger.state.records) records.add({key, std::to_string(value.size())});
  for (const auto& [uid, grant] : ledger.state.grants) {
    out["grants"].push_back({{"pod", grant.pod},
                             {"uid", uid},
                             {"resourceVersion", grant.resource_version},
                             {"node", grant.node},
                             {"requests", amounts_of(grant.requests)}});
    grants.add({grant.pod, grant.resource_version, grant.node.empty() ? "(unknown)" : grant.node});
  }
  if (as_json) return void(std::cout << one_line(out) << '\n');
  std::cout << fmt::format("Format {}, cluster {}, epoch {}, sequence {}, {}.\n", format, printable(cluster),
                           position.epoch, position.sequence, counted(ledger.state.grants.size(), "open grant"));
  grants.print(std::cout);
  tallies.print(std::cout);
  records.print(std::cout);
}

// The scheduler's configuration is not known here, so only the holds of the default plugins can be compared.
void keep_holds_of(const std::vector<std::string>& plugins, LedgerState& ledger) {
  const auto is_unknown = [&](const Hold& hold) {
    return std::ranges::count(plugins, hold.key.substr(0, hold.key.find(' '))) == 0;
  };
  for (auto& [uid, bound_pod] : ledger.bound_pods) std::erase_if(bound_pod.holds, is_unknown);
  std::erase_if(ledger.bound_pods, [](const auto& entry) { return entry.second.holds.empty(); });
}

std::set<std::string> differences(const LedgerFlags& flags, const Connection& connection, const Registry& registry) {
  StoredLedger ledger = read_ledger(flags.data_dir);
  const absl::StatusOr<std::string> cluster = read_cluster_id(connection);
  if (!cluster.ok()) throw std::runtime_error(std::string(cluster.status().message()));
  if (*cluster != ledger.header.cluster)
    throw std::runtime_error("the ledger belongs to cluster " + ledger.header.cluster + ", and this is cluster " +
                             *cluster);
  ReadOnlyScheduler read_only(registry, {.take_all_pods = true}, read_snapshot(connection, schema_for(registry, {})),
                              {});
  keep_holds_of(read_only.scheduler().tallies().plugins(), ledger.state);
  strand_pods_without_node(read_only.scheduler(), ledger.state);
  std::set<std::string> found;
  for (const LedgerDifference& each : ledger.state.differences_from(count_bound_pods(read_only.scheduler())))
    found.insert(describe(each));
  for (const auto& [uid, grant] : ledger.state.grants) {
    const PodPtr pod = read_only.scheduler().find_pending(uid);
    if (!pod || pod->resource_version != grant.resource_version)
      found.insert("the grant for pod " + grant.pod + " is open, but the cluster shows its outcome");
  }
  return found;
}

}  // namespace

int execute(const LedgerFlags& flags, const Registry& registry) {
  const StoredLedger ledger = read_ledger(flags.data_dir);
  if (!flags.verify) {
    show(ledger, flags.json);
    return 0;
  }
  const Connection connection = load_connection(flags.kubeconfig);
  std::set<std::string> lasting = differences(flags, connection, registry);
  for (int round = 1; round < kComparisons && !lasting.empty(); ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    std::erase_if(lasting, [again = differences(flags, connection, registry)](const std::string& line) {
      return !again.contains(line);
    });
  }
  if (flags.json) {
    std::cout << one_line({{"clean", lasting.empty()}, {"differences", lasting}}) << '\n';
  } else {
    for (const std::string& line : lasting) std::cout << printable(line) << '\n';
    std::cout << (lasting.empty() ? "The ledger agrees with the cluster" : counted(lasting.size(), "difference"))
              << ".\n";
  }
  return lasting.empty() ? 0 : 1;
}

}  // namespace berth
