#include "storage/ledger_store.h"

#include <fcntl.h>
#include <rocksdb/db.h>
#include <rocksdb/env.h>
#include <rocksdb/write_batch.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>

#include "storage/format_1.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

// A key is one of these letters, then the record's own key.
constexpr char kBoundPodPrefix = 'b';
constexpr char kGrantPrefix = 'g';
constexpr char kRecordPrefix = 'r';
constexpr char kFormat1MemberPrefix = 'm';
constexpr const char* kHeaderKey = "h";

absl::Status convert(const rocksdb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const bool damaged =
      status.IsCorruption() || status.IsPathNotFound() || status.IsNotFound() || status.IsInvalidArgument();
  return {damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kUnavailable, status.ToString()};
}

absl::Status about(const std::string& path, const absl::Status& status) {
  return {status.code(), "ledger " + path + ": " + std::string(status.message())};
}

rocksdb::Options store_options() {
  rocksdb::Options options;
  options.write_buffer_size = 2U << 20U;
  options.max_manifest_file_size = 1U << 20U;
  options.max_log_file_size = 1U << 20U;
  options.keep_log_file_num = 2;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.max_file_opening_threads = 1;
  options.stats_dump_period_sec = 0;
  // The default would drop every batch after a damaged one without a word.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  return options;
}

template <class T>
absl::Status insert(absl::StatusOr<T> record, std::string_view key, std::map<std::string, T>& into) {
  if (record.ok()) into.emplace(key.substr(1), std::move(*record));
  return record.status();
}

absl::StatusOr<StoredLedger> load(rocksdb::DB& db) {
  std::string bytes;
  if (const rocksdb::Status found = db.Get({}, kHeaderKey, &bytes); !found.ok())
    return found.IsNotFound() ? absl::DataLossError("it has no header") : convert(found);
  absl::StatusOr<LedgerHeader> header = decode_header(bytes);
  if (!header.ok()) return header.status();
  if (header->format > kLedgerFormat) {
    return absl::FailedPreconditionError("it has format " + std::to_string(header->format) +
                                         ", and this Berth reads up to format " + std::to_string(kLedgerFormat) +
                                         "; upgrade Berth or use another --data-dir");
  }
  StoredLedger ledger{*header, {header->position}};
  absl::Status status;
  const std::unique_ptr<rocksdb::Iterator> each(db.NewIterator({}));
  for (each->SeekToFirst(); each->Valid() && status.ok(); each->Next()) {
    const std::string_view key = each->key().ToStringView();
    const std::string_view value = each->value().ToStringView();
    if (key.starts_with(kGrantPrefix)) status = insert(decode_grant(value), key, ledger.state.grants);
    if (key.starts_with(kBoundPodPrefix)) status = insert(decode_bound_pod(value), key, ledger.state.bound_pods);
    if (key.starts_with(kRecordPrefix)) ledger.state.records.emplace(key.substr(1), value);
    if (key.starts_with(kFormat1MemberPrefix)) {
      const absl::StatusOr<Format1Member> member = decode_member(value);
      if (member.ok()) add_member(*member, ledger.state);
      status = member.status();
    }
  }
  status.Update(convert(each->status()));
  return status.ok() ? absl::StatusOr<StoredLedger>(std::move(ledger)) : status;
}

// The name and size of each of RocksDB's manifests, which change before any log is deleted.
std::map<std::string, std::uintmax_t> manifests_in(const std::string& path) {
  std::map<std::string, std::uintmax_t> sizes;
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(path, ignored)) {
    const std::string name = file.path().filename();
    if (name.starts_with("MANIFEST")) sizes[name] = file.file_size(ignored);
  }
  return sizes;
}

absl::StatusOr<StoredLedger> read_only(const std::string& path) {
  const auto manifests = manifests_in(path);
  rocksdb::DB* db = nullptr;
  if (absl::Status opened = convert(rocksdb::DB::OpenForReadOnly(store_options(), path, &db)); !opened.ok())
    return opened;
  const std::unique_ptr<rocksdb::DB> owned(db);
  // RocksDB silently leaves out the writes of a log that a running scheduler deletes while the store is being opened.
  if (manifests_in(path) != manifests) return absl::UnavailableError("it changed while it was being read; try again");
  return load(*owned);
}

// A store is made beside its place and renamed, so one that is there has a header.
absl::Status create(const std::string& path, const LedgerHeader& header) {
  const std::string fresh = path + ".new";
  std::error_code error;
  fs::remove_all(fresh, error);
  rocksdb::Options options = store_options();
  options.create_if_missing = true;
  rocksdb::WriteOptions synced;
  synced.sync = true;
  rocksdb::DB* db = nullptr;
  rocksdb::Status status = rocksdb::DB::Open(options, fresh, &db);
  if (status.ok()) status = std::unique_ptr<rocksdb::DB>(db)->Put(synced, kHeaderKey, encode_record(header));
  std::unique_ptr<rocksdb::Directory> folder;
  if (status.ok()) status = options.env->RenameFile(fresh, path);
  if (status.ok()) status = options.env->NewDirectory(fs::path(path).parent_path(), &folder);
  return convert(status.ok() ? folder->Fsync() : status);
}

std::string damaged_path(const std::string& path, int number) { return path + ".damaged-" + std::to_string(number); }

}  // namespace

absl::StatusOr<LedgerStore::Opened> LedgerStore::open(const std::string& data_dir, const std::string& cluster,
                                                      rocksdb::Env* env) {
  Opened opened{std::unique_ptr<LedgerStore>(new LedgerStore)};
  LedgerStore& store = *opened.store;
  const std::string path = store.path_ = fs::path(data_dir) / "ledger";
  std::error_code error;
  fs::create_directories(data_dir, error);
  store.lock_ = ::open((path + ".lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (store.lock_ < 0)
    return about(path, absl::UnavailableError((error ? error.message() : std::strerror(errno)) +
                                              "; --data-dir must be writable"));
  if (::flock(store.lock_, LOCK_EX | LOCK_NB) != 0)
    return about(path,
                 absl::FailedPreconditionError("another Berth process is using it; give each its own --data-dir"));

  // Read first without writing, so that a store that is refused or renamed stays as it was found.
  absl::StatusOr<StoredLedger> ledger = fs::exists(path, error) ? read_only(path) : absl::NotFoundError("");
  if (absl::IsDataLoss(ledger.status())) {
    int number = 1;
    while (fs::exists(damaged_path(path, number), error)) ++number;
    fs::rename(path, damaged_path(path, number), error);
    if (error) return about(path, absl::UnavailableError("it is damaged and cannot be renamed: " + error.message()));
    opened.damage = std::string(ledger.status().message()) + "; it is now at " + damaged_path(path, number);
  }
  if (!opened.damage.empty() || absl::IsNotFound(ledger.status())) {
    ledger = StoredLedger{{kLedgerFormat, cluster, {}, fs::exists(damaged_path(path, 1), error)}};
    if (const absl::Status made = create(path, ledger->header); !made.ok()) return about(path, made);
  }
  if (!ledger.ok()) return about(path, ledger.status());
  if (ledger->header.cluster != cluster) {
    return about(path, absl::FailedPreconditionError("it belongs to cluster " + ledger->header.cluster +
                                                     ", and this is cluster " + cluster + "; use another --data-dir"));
  }
  rocksdb::Options options = store_options();
  if (env != nullptr) options.env = env;
  rocksdb::DB* db = nullptr;
  if (const absl::Status status = convert(rocksdb::DB::Open(options, path, &db)); !status.ok())
    return about(path, status);
  store.db_.reset(db);
  store.header_ = ledger->header;
  if (ledger->header.format < kLedgerFormat) {
    // One batch, so a crash leaves the store wholly in one format or the other.
    store.header_.format = ledger->header.format = kLedgerFormat;
    if (const absl::Status status = store.write_with_header(ledger->state.snapshot()); !status.ok()) return status;
  }
  opened.ledger = std::move(*ledger);
  return opened;
}

absl::StatusOr<StoredLedger> LedgerStore::read(const std::string& data_dir) {
  const std::string path = fs::path(data_dir) / "ledger";
  std::error_code error;
  if (!fs::exists(path, error)) return absl::NotFoundError(data_dir + " holds no ledger");
  // A running scheduler may remove a file while it is being opened.
  absl::StatusOr<StoredLedger> ledger = read_only(path);
  for (int tries = 1; tries < 10 && !ledger.ok(); ++tries) ledger = read_only(path);
  return ledger.ok() ? std::move(ledger) : about(path, ledger.status());
}

LedgerStore::~LedgerStore() {
  db_.reset();
  if (lock_ >= 0) ::close(lock_);
}

absl::Status LedgerStore::write(const LedgerBatch& batch) {
  header_.position = batch.position;
  header_.lost_history &= !batch.replaces_all;
  return write_with_header(batch);
}

absl::Status LedgerStore::write_with_header(const LedgerBatch& batch) {
  if (!failure_.ok()) return failure_;
  rocksdb::WriteBatch edits;
  if (batch.replaces_all) edits.DeleteRange("a", "z");
  for (const std::string& uid : batch.settled) edits.Delete(kGrantPrefix + uid);
  for (const Grant& grant : batch.grants) edits.Put(kGrantPrefix + grant.pod_uid, encode_record(grant));
  for (const std::string& uid : batch.departed) edits.Delete(kBoundPodPrefix + uid);
  for (const BoundPod& bound_pod : batch.bound_pods)
    edits.Put(kBoundPodPrefix + bound_pod.pod_uid, encode_record(bound_pod));
  for (const std::string& key : batch.erased) edits.Delete(kRecordPrefix + key);
  for (const auto& [key, value] : batch.records) edits.Put(kRecordPrefix + key, value);
  edits.Put(kHeaderKey, encode_record(header_));
  rocksdb::WriteOptions synced;
  synced.sync = true;
  if (const absl::Status status = convert(db_->Write(synced, &edits)); !status.ok()) failure_ = about(path_, status);
  return failure_;
}

}  // namespace berth
