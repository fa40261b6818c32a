#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "proto/ledger_records.h"

namespace rocksdb {
class DB;
class Env;
}  // namespace rocksdb

namespace berth {

struct StoredLedger {
  LedgerHeader header;
  LedgerState state;
};

// The ledger on disk, in DIR/ledger. A batch for which write() has returned ok survives any crash, whole.
// Not thread-safe.
class LedgerStore {
 public:
  struct Opened {
    std::unique_ptr<LedgerStore> store;
    StoredLedger ledger;
    std::string damage;  // If not empty: what was wrong with the store that has been renamed, and where it is now.
  };

  // Makes a store if there is none, and migrates one of an older format. Refuses one that is in use, of a newer format
  // or another cluster's. `env` replaces the file system, for tests of its failures.
  static absl::StatusOr<Opened> open(const std::string& data_dir, const std::string& cluster,
                                     rocksdb::Env* env = nullptr);
  // Changes nothing, and works beside a running scheduler.
  static absl::StatusOr<StoredLedger> read(const std::string& data_dir);

  ~LedgerStore();

  // After one failure every later write fails, since what is on the disk is then unknown.
  absl::Status write(const LedgerBatch& batch);

 private:
  LedgerStore() = default;
  absl::Status write_with_header(const LedgerBatch& batch);

  std::string path_;
  int lock_ = -1;
  std::unique_ptr<rocksdb::DB> db_;
  LedgerHeader header_;
  absl::Status failure_;
};

}  // namespace berth
