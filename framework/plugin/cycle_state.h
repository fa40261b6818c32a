#pragma once

#include <absl/container/inlined_vector.h>

#include <any>
#include <cstdint>
#include <utility>

#include "framework/model/labels.h"
#include "framework/model/time.h"
#include "framework/support/check.h"

namespace berth {

// What plugins keep from one extension point to the next during one attempt at one pod: a value of each type.
// A what-if, such as a preemption trial, works on a copy, so values should be cheap to copy.
class CycleState {
 public:
  CycleState() = default;
  explicit CycleState(Time now) : now(now) {}

  template <class T>
  T& put(T value) {
    if (T* known = find<T>()) return *known = std::move(value);
    return *std::any_cast<T>(&values_.emplace_back(&kTag<T>, std::move(value)).second);
  }
  template <class T>
  [[nodiscard]] const T* find() const {
    for (const auto& [tag, value] : values_) {
      if (tag == &kTag<T>) return std::any_cast<T>(&value);
    }
    return nullptr;
  }
  template <class T>
  [[nodiscard]] T* find() {
    return const_cast<T*>(std::as_const(*this).find<T>());
  }
  template <class T>
  [[nodiscard]] const T& get() const {
    const T* value = find<T>();
    BERTH_CHECK(value != nullptr);
    return *value;
  }
  template <class T>
  [[nodiscard]] T& get() {
    return const_cast<T&>(std::as_const(*this).get<T>());
  }

  Time now{};                  // When the attempt began.
  Labels binding_annotations;  // Reserve and PreBind may add to these; they reach the pod with its Binding.
  // Set by a PreFilter whose verdicts, this once, do not apply to other pods of the shape.
  bool is_pod_specific = false;
  // The reason in the pod's PodScheduled condition if no node fits. Autoscalers act only on this default.
  const char* pending_reason = "Unschedulable";
  bool binding_is_urgent = false;     // For Bind: the pod is being retried at once.
  std::uint64_t skipped_filters = 0;  // By plugin slot; kept by the Profile.

 private:
  template <class T>
  static inline char kTag = 0;

  absl::InlinedVector<std::pair<const char*, std::any>, 4> values_;
};

}  // namespace berth
