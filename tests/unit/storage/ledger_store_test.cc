#include "storage/ledger_store.h"

#include <absl/status/status.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rocksdb/db.h>
#include <rocksdb/env.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "framework/ledger/bound_pods.h"
#include "framework/ledger/grantor.h"
#include "storage/format_1.h"
#include "tests/support/objects.h"
#include "tests/support/rig.h"

namespace berth {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

Resources sample_requests() { return {250, 1 << 20, 0, 1, {{"example.com/gpu", 2}}}; }

// What the folder format-1 holds.
LedgerBatch format_1_batch() {
  const auto hold = [](const std::string& resource, std::int64_t amount) {
    return Hold{"ResourcePolicy shop/web revision=1 " + resource + " spot", amount};
  };
  return {.position = {7, 1},
          .replaces_all = true,
          .grants = {{"uid-1", "shop/web-1", "41", "node-1", sample_requests()}},
          .bound_pods = {{"uid-0",
                          "shop/web-0",
                          {hold("cpu", 250), hold("example.com/gpu", 2), hold("memory", 1 << 20), hold("pods", 1)}}}};
}

LedgerBatch sample_batch() {
  LedgerBatch batch = format_1_batch();
  batch.grants.front().holds = {{"Quota team-a", 3}};
  batch.records = {{"Gangs/shop/train", std::string("any\0bytes\xff", 10)}};
  return batch;
}

// The one fault that a real disk cannot be asked for.
class FailingSync final : public rocksdb::EnvWrapper {
 public:
  FailingSync() : EnvWrapper(rocksdb::Env::Default()) {}

  rocksdb::Status NewWritableFile(const std::string& name, std::unique_ptr<rocksdb::WritableFile>* file,
                                  const rocksdb::EnvOptions& options) override {
    rocksdb::Status status = target()->NewWritableFile(name, file, options);
    if (status.ok()) *file = std::make_unique<File>(std::move(*file), full);
    return status;
  }

  std::atomic<bool> full = false;

 private:
  class File final : public rocksdb::WritableFileWrapper {
   public:
    File(std::unique_ptr<rocksdb::WritableFile> file, const std::atomic<bool>& full)
        : WritableFileWrapper(file.get()), file_(std::move(file)), full_(full) {}
    rocksdb::Status Sync() override { return full_ ? rocksdb::Status::NoSpace("the disk is full") : file_->Sync(); }

   private:
    std::unique_ptr<rocksdb::WritableFile> file_;
    const std::atomic<bool>& full_;
  };
};

class Store : public testing::Test {
 protected:
  Store() { BERTH_CHECK(mkdtemp(dir.data()) != nullptr); }
  ~Store() override { fs::remove_all(dir); }

  LedgerStore::Opened open() { return LedgerStore::open(dir, "cluster").value(); }
  std::string refusal(const std::string& cluster = "cluster") {
    return std::string(LedgerStore::open(dir, cluster).status().message());
  }

  void put_raw(const std::map<std::string, std::string>& records) {
    rocksdb::Options options;
    options.create_if_missing = true;
    rocksdb::DB* db = nullptr;
    ASSERT_TRUE(rocksdb::DB::Open(options, dir + "/ledger", &db).ok());
    const std::unique_ptr<rocksdb::DB> owner(db);
    for (const auto& [key, value] : records) ASSERT_TRUE(db->Put({}, key, value).ok());
  }

  std::string dir = testing::TempDir() + "ledger-XXXXXX";
};

TEST_F(Store, KeepsWhatWasWrittenAndCanBeReadWhileOpen) {
  const LedgerStore::Opened opened = open();
  ASSERT_TRUE(opened.store->write(sample_batch()).ok());
  EXPECT_EQ(LedgerStore::read(dir).value().state.snapshot(), sample_batch());
  ASSERT_TRUE(opened.store->write({{8, 1}, true}).ok());
  EXPECT_EQ(LedgerStore::read(dir).value().state.snapshot().size(), 0);
}

// The folder was written by the release that introduced the format. It must never be regenerated.
TEST_F(Store, OpensFormatOneWhole) {
  fs::copy("tests/unit/storage/format-1", dir + "/ledger");
  const StoredLedger unmigrated = LedgerStore::read(dir).value();
  EXPECT_EQ(unmigrated.header.format, 1);
  EXPECT_EQ(unmigrated.state.snapshot(), format_1_batch());
  for (int opening = 0; opening < 2; ++opening) {
    const LedgerStore::Opened opened = open();
    EXPECT_EQ(opened.damage, "");
    EXPECT_EQ(opened.ledger.state.snapshot(), format_1_batch());
    EXPECT_EQ(LedgerStore::read(dir).value().header.format, kLedgerFormat);
  }
}

// Release 0.1.0 wrote the folder. It was killed with one pod bound, and with Bindings under way for another and a gang.
TEST_F(Store, OpensFormatTwoWhole) {
  fs::copy("tests/unit/storage/format-2", dir + "/ledger");
  const LedgerStore::Opened opened = LedgerStore::open(dir, "6d7f02eb-04da-462f-a316-01d4c2b222a6").value();
  EXPECT_EQ(opened.damage, "");
  const LedgerBatch stored = opened.ledger.state.snapshot();
  EXPECT_EQ(stored.position, (LedgerPosition{17424762093260780194U, 3}));
  const Holds holds = {{"ResourcePolicy default/web  cpu od", 100},
                       {"ResourcePolicy default/web  memory od", 10 << 20},
                       {"ResourcePolicy default/web  pods od", 1}};
  const Resources member = {100, 500 << 20, 0, 1, {{"nvidia.com/gpu", 8}}};
  EXPECT_THAT(
      stored.grants,
      testing::ElementsAre(
          Grant{"791d294a-dc70-44f2-9c99-adb444e3ee96", "default/granted", "217", "od-1", {100, 10 << 20, 0, 1}, holds},
          Grant{"8feda57e-6c05-4c41-90bf-92ac79dccfc8", "default/job-1", "216", "a-1", member},
          Grant{"c252b89a-4502-4c4a-bd79-26123708ce05", "default/job-0", "218", "a-0", member}));
  ASSERT_EQ(stored.bound_pods.size(), 1);
  EXPECT_EQ(stored.bound_pods[0].pod, "default/bound");
  EXPECT_EQ(stored.bound_pods[0].holds, holds);
  EXPECT_THAT(stored.records, testing::ElementsAre(testing::Pair("Gangs/coscheduling/default/job",
                                                                 "b0b5a0be-7c9a-45a4-9026-b8e5eb1a43a0")));
}

TEST_F(Store, AMigratedMemberHasTheHoldsThatItsPolicyGivesToday) {
  Rig rig;
  rig.put(make_node("a", 4000, {{"pool", "spot"}}));
  rig.put(make_policy({make_unit("spot", 1, 3)}, [](PolicySpec& spec) { spec.match_label_keys = {"app"}; }));
  const PodPtr pod = make_pod("one", make_shape(), "a");
  rig.put(pod);
  LedgerState migrated;
  add_member({"default/web", pod->uid, pod->key(), "app=web", "spot", pod->requests()}, migrated);
  EXPECT_EQ(count_bound_pods(rig.scheduler), migrated.bound_pods);
}

TEST_F(Store, RefusesASecondUserAnotherClusterAndANewerFormat) {
  {
    const LedgerStore::Opened first = open();
    EXPECT_THAT(refusal(), HasSubstr("another Berth process"));
  }
  EXPECT_THAT(refusal("other"), HasSubstr("belongs to cluster cluster, and this is cluster other"));
  put_raw({{"h", encode_record(LedgerHeader{kLedgerFormat + 1, "cluster"})}});
  EXPECT_THAT(refusal(), HasSubstr("has format " + std::to_string(kLedgerFormat + 1)));
}

TEST_F(Store, SetsADamagedStoreAsideAndDistrustsItsSuccessorUntilItIsWhole) {
  ASSERT_TRUE(open().store->write(sample_batch()).ok());
  put_raw({{"guid-1", "scribble"}});
  EXPECT_THAT(open().damage, HasSubstr("ledger.damaged-1"));
  EXPECT_TRUE(fs::exists(dir + "/ledger.damaged-1/CURRENT"));
  EXPECT_TRUE(open().ledger.header.lost_history);
  ASSERT_TRUE(open().store->write(sample_batch()).ok());
  EXPECT_FALSE(open().ledger.header.lost_history);
}

TEST_F(Store, NoticesDamageInTheMiddleOfItsLog) {
  {
    const LedgerStore::Opened opened = open();
    for (int i = 0; i < 5; ++i) ASSERT_TRUE(opened.store->write(sample_batch()).ok());
  }
  for (const fs::directory_entry& file : fs::directory_iterator(dir + "/ledger")) {
    if (file.path().extension() == ".log")
      std::fstream(file.path(), std::ios::in | std::ios::out).seekp(100) << "scribble";
  }
  EXPECT_NE(open().damage, "");
}

TEST_F(Store, AFailedSyncStopsGrantingForGood) {
  FailingSync disk;
  const LedgerStore::Opened opened = LedgerStore::open(dir, "cluster", &disk).value();
  Rig rig;
  absl::Status failure;
  Grantor grantor(rig.scheduler, {},
                  {.store = [&](const BatchPtr& batch, const auto& done) { done(opened.store->write(*batch)); },
                   .publish = [](auto&) {},
                   .on_failure = [&](const absl::Status& status) { failure = status; }},
                  {.on_taken_over = [](auto&) {}});
  grantor.take_over(Commitment(), 1, true);
  rig.run();
  disk.full = true;
  rig.put(make_node("only"));
  rig.put(make_pod("pod"));
  rig.run();
  EXPECT_THAT(std::string(failure.message()), HasSubstr("the disk is full"));
  EXPECT_TRUE(rig.writes<BindPod>().empty());
  disk.full = false;
  EXPECT_FALSE(opened.store->write(sample_batch()).ok());
}

TEST_F(Store, StaysSmallAsPodsComeAndGo) {
  const LedgerStore::Opened opened = open();
  LedgerBatch batch;
  for (int round = 0; round < 200; ++round) {
    batch.settled.clear();
    for (const Grant& grant : std::exchange(batch.grants, {})) batch.settled.push_back(grant.pod_uid);
    for (int i = 0; i < 1000; ++i) batch.grants.push_back({std::to_string(round * 1000 + i), std::string(200, 'x')});
    ASSERT_TRUE(opened.store->write(batch).ok());
  }
  std::uintmax_t bytes = 0;
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(dir + "/ledger")) {
    if (const std::uintmax_t size = file.file_size(gone); !gone) bytes += size;
  }
  EXPECT_LT(bytes, 12U << 20U) << "of some 55 MiB written";
  EXPECT_EQ(LedgerStore::read(dir).value().state.grants.size(), 1000);
}

// The writes are large, so the store flushes and deletes its logs all the time.
TEST_F(Store, AReaderBesideTheWriterSeesAStateThatTheLedgerWasIn) {
  const LedgerStore::Opened opened = open();
  std::atomic<bool> is_written = false;
  const std::jthread writer([&] {
    LedgerBatch batch;
    for (int round = 0; round < 300; ++round) {
      batch.settled = {std::to_string(round - 1)};
      batch.grants = {{std::to_string(round), std::string(200'000, 'x')}};
      EXPECT_TRUE(opened.store->write(batch).ok());
    }
    is_written = true;
  });
  // With more readers than processors, some are held up in the middle of opening the store.
  std::vector<std::jthread> readers(12);
  for (std::jthread& reader : readers) {
    reader = std::jthread([&] {
      while (!is_written) {
        const absl::StatusOr<StoredLedger> ledger = LedgerStore::read(dir);
        EXPECT_LE(ledger.ok() ? ledger->state.grants.size() : 0, 1);
      }
    });
  }
  readers.clear();
  EXPECT_EQ(LedgerStore::read(dir).value().state.grants.size(), 1);
}

}  // namespace

}  // namespace berth
