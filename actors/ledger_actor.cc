#include "actors/ledger_actor.h"

#include <utility>

#include "actors/box.h"

namespace berth {
namespace {

struct Job {
  BatchPtr batch;
  std::function<void(absl::Status)> done;
};

using LedgerActor = caf::typed_actor<caf::reacts_to<Box<Job>>>;

LedgerActor::behavior_type ledger_actor(LedgerActor::pointer /*self*/, LedgerStore* store) {
  return {[store](const Box<Job>& job) { job->done(store->write(*job->batch)); }};
}

}  // namespace

struct LedgerWriter::Parts {
  caf::actor_system& system;
  std::unique_ptr<LedgerStore> store;
  LedgerActor actor = system.spawn<caf::detached>(ledger_actor, store.get());
};

LedgerWriter::LedgerWriter(Runtime& runtime, std::unique_ptr<LedgerStore> store)
    : parts_(new Parts{runtime.system(), std::move(store)}) {}

LedgerWriter::~LedgerWriter() { stop_actor(parts_->system, parts_->actor); }

void LedgerWriter::write(BatchPtr batch, std::function<void(absl::Status)> done) {
  caf::anon_send(parts_->actor, box(Job{std::move(batch), std::move(done)}));
}

}  // namespace berth
