#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <limits>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "framework/model/objects.h"

namespace berth::simulation {

// An object's place in the store. It belongs to the name, so an object that is created again has the same one. Places
// rise in the order in which names were first seen.
using ObjectId = std::uint32_t;
inline constexpr ObjectId kNoObject = std::numeric_limits<ObjectId>::max();

// What a simulation knows of an object beyond what the scheduler reads. Kinds with more to know derive from it.
// Pods and nodes share their details with others like them, and leave these members empty.
struct Details {
  virtual ~Details() = default;

  std::string kind;  // As qualified_kind gives it.
  std::string ns;
  std::string name;
  std::string json;  // The whole object. Empty for workloads.

  // KIND/NAME or KIND/NAMESPACE/NAME.
  [[nodiscard]] std::string title() const { return kind + '/' + (ns.empty() ? name : ns + '/' + name); }
};

// One version of an object. A default record stands for one that does not exist.
struct Record {
  Object object;  // The scheduler's part. A null PodPtr for kinds that the scheduler does not read.
  Ptr<Details> details;
  ObjectId owner = kNoObject;  // Of a pod or a ReplicaSet. The owner need not exist.
  bool is_draft = false;       // A pod from a manifest that admission has not seen. Listeners do not know of it.
  bool is_stranded = false;    // A pod that is bound to a node that is down, and so does not run.

  [[nodiscard]] bool exists() const { return details != nullptr; }
  [[nodiscard]] bool is_for_scheduler() const { return object.index() != 0 || pod() != nullptr; }
  // Each is null for another kind.
  [[nodiscard]] const Pod* pod() const { return object_as<Pod>(&object); }
  [[nodiscard]] const Node* node() const { return object_as<Node>(&object); }
  template <class T>
  [[nodiscard]] const T* as() const {
    const Details* held = details.get();
    return held != nullptr && typeid(*held) == typeid(T) ? static_cast<const T*>(held) : nullptr;
  }
};

class StoreListener {
 public:
  virtual ~StoreListener() = default;
  // Runs after each change, and after each step of a rollback. It must not write to the store.
  virtual void on_change(ObjectId id, const Record& before, const Record& after) = 0;
};

// All objects of a simulated cluster, with checkpoints. Going back to one costs as much as the changes since, whatever
// the cluster's size. Not thread-safe. A reference to a record stays valid, and shows its later versions.
class Store {
 public:
  struct Checkpoint {
    std::size_t changes = 0;
    std::size_t names = 0;
  };

  // kNoObject for a name that has never been used.
  [[nodiscard]] ObjectId find(std::string_view kind, std::string_view ns, std::string_view name) const;
  // `name`, with "-new" appended for as long as it has been used.
  [[nodiscard]] std::string unused_name(std::string_view kind, std::string_view ns, std::string name) const;
  // Gives a new name its place.
  ObjectId id_for(std::string_view kind, std::string_view ns, std::string_view name);
  // Accepts kNoObject, which does not exist.
  [[nodiscard]] const Record& operator[](ObjectId id) const { return id < records_.size() ? records_[id] : absent_; }
  [[nodiscard]] const Record& get(std::string_view kind, std::string_view ns, std::string_view name) const {
    return (*this)[find(kind, ns, name)];
  }
  [[nodiscard]] ObjectId size() const { return static_cast<ObjectId>(records_.size()); }
  // Rises with every change, and never falls.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  void reserve(std::size_t more) { ids_.reserve(ids_.size() + more); }
  void set(ObjectId id, Record record);
  void erase(ObjectId id) { set(id, {}); }

  // `listener` is not owned. It hears of later changes only.
  void add_listener(StoreListener* listener) { listeners_.push_back(listener); }
  // Tells the listeners of a record that was stored before they were added, and fills in its owner.
  void announce(ObjectId id, ObjectId owner);

  // Checkpoints nest. End each with one of the two calls that follow, the latest first.
  [[nodiscard]] Checkpoint checkpoint();
  void roll_back(const Checkpoint& checkpoint);
  void keep_changes();

 private:
  Record replace(ObjectId id, Record record);

  Record absent_;
  std::deque<Record> records_;
  absl::flat_hash_map<std::size_t, ObjectId> ids_;  // By a 64-bit hash of kind, namespace and name.
  std::vector<StoreListener*> listeners_;
  std::uint64_t version_ = 0;
  std::size_t open_checkpoints_ = 0;
  std::vector<std::pair<ObjectId, Record>> replaced_;  // Since the first open checkpoint, as are the new names.
  std::vector<std::size_t> new_names_;
};

// "Deployment" for Kubernetes' own groups, and "Job.batch.volcano.sh" for others.
std::string qualified_kind(std::string_view api_version, std::string_view kind);
// For an object that no API server has stored.
std::string made_up_uid(std::string_view kind, std::string_view key);

}  // namespace berth::simulation
