// libFuzzer targets for Berth's own decoders. $BERTH_FUZZ chooses one.
#include <absl/status/statusor.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "framework/profile/enabled_plugins.h"
#include "framework/scan/shard_table.h"
#include "framework/support/input_error.h"
#include "kube/client/kind_decoder.h"
#include "kube/client/list_stream.h"
#include "kube/files/scheduler_config.h"
#include "kube/files/settings_file.h"
#include "plugins/builtin.h"
#include "proto/peer_messages.h"
#include "simulation/world.h"
#include "tests/fuzz/selector_target.h"
#include "tests/support/wire_encoding.h"

namespace berth {
namespace {

const Registry& registry() {
  static const Registry builtin = builtin_registry();
  return builtin;
}

const Schema& schema() {
  static const Schema defaults = schema_for(registry(), {});
  return defaults;
}

void quantity(std::string_view text) {
  if (const std::optional<Millis> parsed = parse_quantity(text)) BERTH_CHECK(to_amount(kCpu, *parsed) >= 0);
}

// What decodes must also be safe to judge.
void judge(const std::vector<Change>& changes) {
  Scheduler scheduler(registry(), {.take_all_pods = true}, {});
  for (const Change& change : changes) scheduler.apply(change, {});
  const std::vector<PodPtr> pending = scheduler.pending_pods();
  for (std::size_t i = 0; i < std::min<std::size_t>(pending.size(), 4); ++i)
    std::ignore = scheduler.explain(pending[i], {});
}

void manifest(std::string_view text) {
  simulation::Loader loader(schema(), {});
  loader.add_text(text, "input");
  simulation::World(registry(), {.scheduler = {.take_all_pods = true}, .max_pods = 200}, loader.finish()).settle();
}

void config(std::string_view text) {
  const Scheduler checked(registry(), {.config = decode_scheduler_config(parse_settings(text, "input"))}, {});
}

void watch(std::string_view bytes) {
  if (bytes.empty()) return;
  KindDecoder decoder(schema(), schema().kinds[static_cast<unsigned char>(bytes[0]) % schema().kinds.size()]);
  const std::size_t half = 1 + bytes.size() / 2;
  ObjectCache cache(nullptr);
  const auto add = [&](std::string_view piece) {
    return decoder.add_watch_bytes(
        piece, [&](const Sighting& each) { cache.add_event(each); }, [](ResourceVersion) {});
  };
  if (add(bytes.substr(1, half - 1)).ok()) add(bytes.substr(half)).IgnoreError();
  judge(cache.take_changes());
}

void peer(std::string_view bytes) {
  const absl::StatusOr<PeerMessage> message = decode_message(bytes);
  if (message.ok()) BERTH_CHECK(decode_message(encode_message(*message)).ok());
  const auto* call = message.ok() ? std::get_if<ShardCall>(&*message) : nullptr;
  if (call == nullptr) return;
  ShardTable table(registry().kernels(), native_instruction_set());
  std::map<RowId, NodeAccount> accounts;
  for (const NodeEdit& edit : call->request.node_edits) {
    const RowId row = edit.row % 512;
    std::ignore = accounts[row].apply(edit);
    table.set_row(row, accounts[row].report(std::numeric_limits<std::int32_t>::max()));
  }
  table.answer(call->request).IgnoreError();
}

void write_peer_seeds(const std::string& folder) {
  const Query query{{{"cpu", 100}},
                    {},
                    {1},
                    {},
                    {{"LeastAllocated", {"cpu"}, {1, 100}}, {"BalancedAllocation", {"cpu", "memory"}, {1, 1}}}};
  const auto node = std::make_shared<const Node>(Node{.name = "n", .allocatable = {1000, 1000, 0, 10, {{"a/b", 1}}}});
  const PodRecord pod{.id = 1, .demand = std::make_shared<const Demand>(Demand{{950, 0, 0, 1}})};
  const ShardCall call{1,
                       0,
                       {{{.row = 3, .node = node}, {.type = NodeEdit::Type::kReserve, .row = 3, .pod = pod}},
                        {{ColumnEdit::Type::kResetCodes, 1, {{3, 5}}}},
                        {{std::make_shared<const Query>(query), 2}},
                        std::make_shared<const CensusQuery>(CensusQuery{query.room, {1}, 5})}};
  const auto batch = std::make_shared<const LedgerBatch>(
      LedgerBatch{{1, 2}, true, {"a"}, {{"b"}}, {"c"}, {{"d", "e", {{"f", 1}}}}, {"g"}, {{"h", "i"}}});
  const CensusAnswer census{{{3, 2, 1, NodeClass::Outlook::kRoom}}, {5, 0, 1}, {{3, 9}}, {50}};
  for (const PeerMessage& message :
       std::vector<PeerMessage>{call, ShardReply{{1}, {{{{2, 1}}, {5}, {{9, 1}}}}, census}, LedgerBatches{batch},
                                Picks{"r", {{"p", "n"}}}, Deal{{"a"}}}) {
    std::ofstream(folder + "/seed-" + std::to_string(message.index())) << encode_message(message);
  }
}

// The first byte chooses pods or nodes. The rest is read as a watch, and as a list.
void protobuf(std::string_view bytes) {
  if (bytes.empty()) return;
  const char kind = static_cast<char>(bytes[0] & 1);
  watch(kind + std::string(bytes.substr(1)));
  KindDecoder decoder(schema(), schema().kinds[kind]);
  ListStream list(decoder.list_type(), 64);
  const auto decode = [&](const Field& items) {
    items.for_each([&](const Field& item) { std::ignore = decoder.sighting_of(item).decode(); });
  };
  for (std::size_t at = 1; at < bytes.size(); at += 97) list.add(bytes.substr(at, 97), decode);
  std::ignore = version_in(list.finish()["metadata"]);
}

void write_protobuf_seeds(const std::string& folder) {
  nlohmann::json samples = nlohmann::json::parse(std::ifstream("tests/support/every_field.json"));
  for (const auto& [kind, name] : {std::pair('\0', "pod"), {'\1', "node"}}) {
    const WireMember& list = *wire_list_type(schema(), schema().kinds[kind]);
    samples[name]["metadata"]["resourceVersion"] = "1";
    const std::string object = wire_encoding(samples[name], *list.find("items"));
    std::ofstream(folder + "/watch-" + name) << kind << watch_frame("ADDED", object);
    std::ofstream(folder + "/list-" + name) << kind << in_envelope(wire_field(2, object) + wire_field(2, object));
  }
}

void (*target)(std::string_view) = nullptr;

}  // namespace
}  // namespace berth

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace berth;
  const std::map<std::string, decltype(target)> targets = {
      {"quantity", quantity}, {"manifest", manifest},      {"config", config},    {"watch", watch},
      {"peer", peer},         {"selector", fuzz_selector}, {"protobuf", protobuf}};
  const char* name = std::getenv("BERTH_FUZZ");
  target = targets.at(name != nullptr ? name : "manifest");
  if (target == peer) write_peer_seeds((*arguments)[*count - 1]);
  if (target == protobuf) write_protobuf_seeds((*arguments)[*count - 1]);
  spdlog::set_level(spdlog::level::off);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  try {
    berth::target({reinterpret_cast<const char*>(bytes), size});
  } catch (const berth::InputError&) {
    // A refusal is a right answer.
  }
  return 0;
}
