#include <spdlog/spdlog.h>

#include "actors/shard_server.h"
#include "cli/commands.h"
#include "cli/signals.h"

namespace berth {

int execute(const ServeShardFlags& flags, const Registry& registry) {
  const StopSignal stop;
  Runtime runtime(1, flags.tls);
  const ShardServer server(runtime, PeerAddress::parse(flags.listen), registry);
  spdlog::info("serving shards on {}", flags.listen);
  stop.wait();
  return 0;
}

}  // namespace berth
