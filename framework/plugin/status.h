#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "framework/model/time.h"

namespace berth {

// A plugin's verdict. Copies share their reasons, so a filter should keep its usual refusals in constants.
class [[nodiscard]] Status {
 public:
  enum class Code : std::uint8_t {
    kSuccess,
    kError,          // Something broke; the pod backs off and is tried again.
    kUnschedulable,  // Preemption may help.
    kUnresolvable,   // Preemption cannot help.
    kWait,           // Permit only.
    kSkip,           // PreFilter, PreScore, Bind: this plugin has nothing to do for the pod.
    kPending,        // A rejection after which the pod is tried again without back-off, once woken.
  };

  // What a Bind plugin knows of a Binding that failed.
  enum class BindFailure : std::uint8_t {
    kUnknown,   // It may have landed, or may yet.
    kConflict,  // The pod has changed.
    kRefused,   // It has not landed and never will, so the pod's room is freed at once.
  };

  Status() = default;
  Status(Code code, std::vector<std::string> reasons, Time retry_at = kNever)
      : code_(code), detail_(std::make_shared<const Detail>(Detail{std::move(reasons), retry_at})) {}

  static Status success() { return {}; }
  static Status skip() { return Status(Code::kSkip); }
  static Status wait() { return Status(Code::kWait); }
  static Status error(std::string reason) { return {Code::kError, {std::move(reason)}}; }
  static Status unschedulable(std::string reason) { return {Code::kUnschedulable, {std::move(reason)}}; }
  static Status unresolvable(std::string reason) { return {Code::kUnresolvable, {std::move(reason)}}; }
  static Status bind_error(std::string reason, BindFailure failure) {
    Status status(Code::kError, {std::move(reason)});
    status.bind_failure_ = failure;
    return status;
  }

  [[nodiscard]] BindFailure bind_failure() const { return bind_failure_; }
  [[nodiscard]] Code code() const { return code_; }
  [[nodiscard]] bool ok() const { return code_ == Code::kSuccess; }
  [[nodiscard]] bool skipped() const { return code_ == Code::kSkip; }
  [[nodiscard]] bool failed() const { return code_ == Code::kError; }
  [[nodiscard]] bool rejected() const {
    return code_ == Code::kUnschedulable || code_ == Code::kUnresolvable || code_ == Code::kPending;
  }
  [[nodiscard]] std::span<const std::string> reasons() const {
    return detail_ ? std::span(detail_->reasons) : std::span<const std::string>();
  }
  // The reasons, joined by commas.
  [[nodiscard]] std::string message() const;
  // When a rejection lapses by itself. The pod is tried again then.
  [[nodiscard]] Time retry_at() const { return detail_ ? detail_->retry_at : kNever; }

 private:
  struct Detail {
    std::vector<std::string> reasons;
    Time retry_at;
  };

  explicit Status(Code code) : code_(code) {}

  Code code_ = Code::kSuccess;
  BindFailure bind_failure_ = BindFailure::kUnknown;
  std::shared_ptr<const Detail> detail_;
};

}  // namespace berth
