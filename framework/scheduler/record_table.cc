#include "framework/scheduler/record_table.h"

namespace berth {

const std::string* RecordTable::find(std::string_view key) const {
  const auto found = records_.find(key);
  return found != records_.end() ? &found->second : nullptr;
}

void RecordTable::for_each(std::string_view prefix, const Visit& visit) const {
  for (auto each = records_.lower_bound(prefix); each != records_.end() && each->first.starts_with(prefix); ++each)
    visit(each->first, each->second);
}

bool RecordTable::put(std::string key, std::string value) {
  const std::string* old = find(key);
  const std::size_t size = key.size() + value.size();
  const std::size_t total = bytes_ + size - (old != nullptr ? key.size() + old->size() : 0);
  if (!has_taken_over_ || size > kMaxRecordBytes || total > kMaxTotalBytes) return false;
  if (old != nullptr && *old == value) return true;
  bytes_ = total;
  if (has_ledger_) uncommitted_.keys.insert(key);
  records_.insert_or_assign(std::move(key), std::move(value));
  return true;
}

bool RecordTable::put_all(std::span<const std::pair<std::string, std::string>> records) {
  std::size_t most = bytes_;
  for (const auto& [key, value] : records) {
    if (!has_taken_over_ || key.size() + value.size() > kMaxRecordBytes) return false;
    most += key.size() + value.size();
  }
  if (most > kMaxTotalBytes) return false;
  for (const auto& [key, value] : records) put(key, value);
  return true;
}

void RecordTable::erase(std::string_view key) {
  const auto found = records_.find(key);
  if (found == records_.end()) return;
  bytes_ -= found->first.size() + found->second.size();
  if (has_ledger_) uncommitted_.keys.insert(found->first);
  records_.erase(found);
}

void RecordTable::after_commit(std::function<void()> task) {
  if (!has_ledger_) return handle_.at(handle_.now(), std::move(task));
  uncommitted_.tasks.push_back(std::move(task));
}

void RecordTable::take_over(RecordMap inherited, bool complete) {
  has_taken_over_ = true;
  records_ = std::move(inherited);
  bytes_ = 0;
  for (const auto& [key, value] : records_) bytes_ += key.size() + value.size();
  for (const auto& task : take_over_tasks_) task(complete);
}

void RecordTable::on_synced() {
  if (!has_ledger_ && !has_taken_over_) take_over({}, true);
}

}  // namespace berth
