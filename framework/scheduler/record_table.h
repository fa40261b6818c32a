#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/plugin/handle.h"
#include "framework/plugin/records.h"

namespace berth {

using RecordMap = std::map<std::string, std::string, std::less<>>;

// The plugins' records, with the edits that the ledger has yet to commit. Without a ledger it keeps them in memory.
class RecordTable final : public Records {
 public:
  // What has been asked for since the last commit began.
  struct Uncommitted {
    std::set<std::string> keys;
    std::vector<std::function<void()>> tasks;
    [[nodiscard]] bool empty() const { return keys.empty() && tasks.empty(); }
  };

  explicit RecordTable(Handle& handle) : handle_(handle) {}

  [[nodiscard]] const std::string* find(std::string_view key) const override;
  void for_each(std::string_view prefix, const Visit& visit) const override;
  bool put(std::string key, std::string value) override;
  void erase(std::string_view key) override;
  void after_commit(std::function<void()> task) override;
  void on_take_over(std::function<void(bool)> task) override { take_over_tasks_.push_back(std::move(task)); }

  // From now on the table waits for take_over(), and its edits wait for take_uncommitted().
  void use_ledger() { has_ledger_ = true; }
  void take_over(RecordMap inherited, bool complete);
  [[nodiscard]] bool has_ledger() const { return has_ledger_; }
  // Like put(), for all of the records or none.
  bool put_all(std::span<const std::pair<std::string, std::string>> records);
  [[nodiscard]] const RecordMap& all() const { return records_; }
  [[nodiscard]] const Uncommitted& uncommitted() const { return uncommitted_; }
  Uncommitted take_uncommitted() { return std::exchange(uncommitted_, {}); }

  // Without a ledger, this takes over with no records.
  void on_synced();

 private:
  Handle& handle_;
  bool has_ledger_ = false;
  bool has_taken_over_ = false;
  RecordMap records_;
  std::size_t bytes_ = 0;
  Uncommitted uncommitted_;
  std::vector<std::function<void(bool)>> take_over_tasks_;
};

}  // namespace berth
