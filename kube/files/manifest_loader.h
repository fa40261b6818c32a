#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/schema.h"
#include "kube/files/limits.h"

namespace berth {

struct LoadedCluster {
  std::vector<Object> objects;                 // In file order; a workload's pods stand in its place.
  std::map<std::string, std::size_t> skipped;  // By kind.
  std::vector<std::string> warnings;
};

// Reads manifests and dumps, and applies what the API server and the workload controllers would.
// Every method throws an InputError that names the file, place and cause.
class ManifestLoader {
 public:
  struct Options {
    Time now{};  // The creation time of objects that state none.
    std::function<void(std::size_t objects)> on_progress;
    std::int64_t max_expanded_pods = kMaxExpandedPods;
  };

  // `schema` must outlive the loader.
  ManifestLoader(const Schema& schema, Options options);
  ~ManifestLoader();

  // A file, a folder with its subfolders, or "-".
  void add_path(const std::string& path);
  void add_text(std::string_view text, const std::string& name);
  [[nodiscard]] LoadedCluster finish();

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace berth
