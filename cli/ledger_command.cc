#include <absl/status/statusor.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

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
#include "cli/logging.h"
#include "cli/table.h"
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
              {"counts", Json::array()},
              {"grants", Json::array()}};
  Table counts({"POLICY", "GROUP", "UNIT", "PODS", "CPU", "MEMORY"});
  Table grants({"OPEN GRANT", "VERSION", "NODE"});
  for (const auto& [key, count] : ledger.state.counts) {
    out["counts"].push_back({{"policy", count.policy},
                             {"group", count.group},
                             {"unit", count.unit},
                             {"pods", count.pods},
                             {"requests", amounts_of(count.requests)}});
    counts.add({count.policy, count.group.empty() ? "-" : count.group, count.unit.empty() ? "(outside)" : count.unit,
                std::to_string(count.pods), format_amount(kCpu, count.requests.cpu_millis),
                format_amount(kMemory, count.requests.memory_bytes)});
  }
  for (const auto& [uid, grant] : ledger.state.grants) {
    out["grants"].push_back({{"pod", grant.pod},
                             {"uid", uid},
                             {"resourceVersion", grant.resource_version},
                             {"node", grant.node},
                             {"requests", amounts_of(grant.requests)}});
    grants.add({grant.pod, grant.resource_version, grant.node});
  }
  if (as_json) return void(std::cout << out.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n');
  std::cout << fmt::format("Format {}, cluster {}, epoch {}, sequence {}, {}.\n", format, printable(cluster),
                           position.epoch, position.sequence, counted(ledger.state.grants.size(), "open grant"));
  counts.print(std::cout);
  grants.print(std::cout);
}

std::set<std::string> differences(const LedgerFlags& flags, const Connection& connection, const Registry& registry) {
  const StoredLedger ledger = read_ledger(flags.data_dir);
  const absl::StatusOr<std::string> cluster = read_cluster_id(connection);
  if (!cluster.ok()) throw std::runtime_error(std::string(cluster.status().message()));
  if (*cluster != ledger.header.cluster)
    throw std::runtime_error("the ledger belongs to cluster " + ledger.header.cluster + ", and this is cluster " +
                             *cluster);
  Onlooker onlooker(registry, {.take_all_pods = true}, read_snapshot(connection, schema_for(registry, {})), {});
  LedgerState truth;
  truth.apply(census(onlooker.cluster().index<PolicyIndex>()));
  const std::vector<std::string> lines = ledger.state.differences_from(truth);
  std::set<std::string> found(lines.begin(), lines.end());
  for (const auto& [uid, grant] : ledger.state.grants) {
    const PodPtr pod = onlooker.scheduler().find_pending(uid);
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
    std::cout << Json{{"clean", lasting.empty()}, {"differences", lasting}}.dump(-1, ' ', false,
                                                                                 Json::error_handler_t::replace)
              << '\n';
  } else {
    for (const std::string& line : lasting) std::cout << printable(line) << '\n';
    std::cout << (lasting.empty() ? "The ledger agrees with the cluster" : counted(lasting.size(), "difference"))
              << ".\n";
  }
  return lasting.empty() ? 0 : 1;
}

}  // namespace berth
