#pragma once

#include <absl/container/flat_hash_map.h>

#include <set>
#include <string>
#include <string_view>

#include "simulation/api/history.h"
#include "simulation/input/record_decoder.h"

namespace berth::simulation {

// Lists the parts of ResourceQuotas and LimitRanges that are not enforced, once an object is created that they might
// refuse.
class UnmodelledLimits final : public StoreListener {
 public:
  // The arguments must outlive it.
  UnmodelledLimits(const Store& store, const RecordDecoder& decoder, History& history)
      : store_(store), decoder_(decoder), history_(history) {}
  void on_change(ObjectId id, const Record& before, const Record& after) override;

  // For a new object of any kind but Pod and Node.
  void note_creation(const Record& created);
  // For one that only a real cluster would hold. `kind` is as qualified_kind gives it.
  void note_creation(const std::string& ns, std::string_view kind);

 private:
  void note_device_limits(const ResourceQuota& quota);
  void note(const Details& rule, std::string_view part);

  const Store& store_;
  const RecordDecoder& decoder_;
  History& history_;
  std::set<std::string> served_by_classes_;  // The extended resources that DeviceClasses have named.
  absl::flat_hash_map<std::string, std::set<ObjectId>> by_namespace_;  // The rules that have had such parts.
};

}  // namespace berth::simulation
