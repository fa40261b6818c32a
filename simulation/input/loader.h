#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kube/files/manifest_reader.h"
#include "simulation/input/record_decoder.h"

namespace berth::simulation {

// A new version of an object, or a new object.
struct Edit {
  std::string kind;
  std::string ns;
  std::string name;
  Record record;
  std::string place;  // "FILE:LINE", for messages.
};

// The fewest replicas that an autoscaler keeps of a workload.
struct ReplicaFloor {
  std::string kind;
  std::string ns;
  std::string name;
  std::int64_t replicas = 0;
  bool is_applied = false;
};

// A cluster as it was read. No controller or admission step has seen it yet.
struct Input {
  std::unique_ptr<RecordDecoder> decoder;
  Store store;
  std::function<std::string(ObjectId)> place_of;  // "FILE:LINE"
  std::vector<Edit> applied;                      // The objects to apply, each merged with its present version.
  std::vector<ReplicaFloor> floors;
  std::vector<std::string> warnings;  // Of what looks like a mistake.
  std::vector<std::string> notices;   // Of what was replaced or skipped.
  // What was left out though it may matter, and why. The caller may add more.
  std::vector<std::pair<std::string, std::string>> unmodelled;
  bool has_unjudged_edits = false;  // One of `unmodelled` was applied, and may make pods.
  bool is_empty = false;            // The cluster has no object of a kind that is read.
  std::set<std::string> kubelet_versions;
};

// Reads manifests and dumps. Every method throws an InputError that names the file, place and cause.
class Loader {
 public:
  // `now` is the creation time of objects that state none. `on_progress` may be null.
  Loader(Schema schema, Time now, std::function<void(std::size_t objects)> on_progress = nullptr);
  ~Loader();

  // Adds to the table of other projects' workloads. Call it first.
  void add_workload_kinds(const std::string& path);
  // Names the namespace of the objects that are applied from now on and state none, in place of "default".
  void apply_in_namespace(std::string ns);
  // Objects for Input::applied. Add them first, so that the loader keeps the text of what they change.
  void apply_path(const std::string& path);

  // The cluster's objects. Of two copies of one object the later wins.
  void add_path(const std::string& path);
  void add_text(std::string_view text, const std::string& name);
  void add_stored(simdjson::dom::element object, const KindSpec& kind, const std::string& source);

  // Call it once, last.
  [[nodiscard]] Input finish();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth::simulation
