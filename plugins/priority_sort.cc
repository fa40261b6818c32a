#include "plugins/entries.h"

namespace berth {
namespace {

class PrioritySort final : public QueueSortPlugin {
 public:
  [[nodiscard]] bool goes_before(const QueuedPod& a, const QueuedPod& b) const override {
    return a.pod->priority() != b.pod->priority() ? a.pod->priority() > b.pod->priority() : a.arrival < b.arrival;
  }
};

}  // namespace

void add_priority_sort(Registry& registry) { registry.add(default_entry<PrioritySort>("PrioritySort")); }

}  // namespace berth
