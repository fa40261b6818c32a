#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace berth {

// Small records that plugins keep in the ledger, for facts that the API server cannot know, such as a gang that is
// half bound. A successor with a whole ledger finds them again. All plugins share one table, so start each key with the
// plugin's name. For the scheduler's thread only.
//
// An edit is visible here at once. It is committed with or before every grant that is asked for after it.
class Records {
 public:
  static constexpr std::size_t kMaxRecordBytes = 256U << 10U;  // Key and value together.
  static constexpr std::size_t kMaxTotalBytes = 32U << 20U;
  using Visit = std::function<void(const std::string& key, const std::string& value)>;

  virtual ~Records() = default;

  // Null if there is none. The pointer is good until the next edit.
  [[nodiscard]] virtual const std::string* find(std::string_view key) const = 0;
  // Visits in order of key. `visit` must not edit.
  virtual void for_each(std::string_view prefix, const Visit& visit) const = 0;
  // Returns false and changes nothing if a limit above would be passed, or if this replica has not taken over.
  virtual bool put(std::string key, std::string value) = 0;
  virtual void erase(std::string_view key) = 0;

  // Runs `task` after a commit that began after this call and has all edits so far. That proves that this replica
  // still led after the call: on a deposed leader `task` never runs. Without a ledger it runs in the next turn.
  virtual void after_commit(std::function<void()> task) = 0;
  // Call this from a constructor. `task` runs when this replica begins to schedule: the view is fresh, the records are
  // loaded, and no cycle has run. Its edits are part of the term's first commit. If `complete` is false, records of
  // former leaders may be missing or out of date.
  virtual void on_take_over(std::function<void(bool complete)> task) = 0;
};

}  // namespace berth
