#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>

#include "actors/runtime.h"
#include "storage/ledger_store.h"

namespace berth {

// Writes batches to the store in order, on a thread of its own.
class LedgerWriter {
 public:
  LedgerWriter(Runtime& runtime, std::unique_ptr<LedgerStore> store);
  // Waits for the writes that it has been given.
  ~LedgerWriter();

  // `done` runs on the writer's thread. Callers bound the queue by waiting for it.
  void write(BatchPtr batch, std::function<void(absl::Status)> done);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth
