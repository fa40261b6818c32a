#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "framework/json/field.h"
#include "kube/files/documents.h"

namespace berth {

inline constexpr std::string_view kRenderKustomization =
    "Berth does not render a kustomization; pipe `kubectl kustomize FOLDER` to it, and give - as the path";

// Finds the Kubernetes objects in YAML and JSON files. Not thread-safe.
class ManifestReader {
 public:
  struct Place {
    std::uint32_t file = 0;
    std::uint32_t line = 0;
  };

  class Visitor {
   public:
    virtual ~Visitor() = default;
    // The arguments are valid during the call. An InputError that it throws is given the object's place and name.
    virtual void on_object(const Field& object, std::string_view api_version, std::string_view kind, Place place) = 0;
    // A list of this many objects follows.
    virtual void on_list(std::size_t /*size*/) {}
  };

  // Each throws an InputError that names the file, place and cause. A path is a file, a folder with its subfolders,
  // or "-" for standard input. A folder's files that hold something else are skipped with a warning.
  void read_path(const std::string& path, Visitor& visitor);
  void read_text(std::string_view text, const std::string& name, Visitor& visitor);
  // For an object that an API server has sent. Fields that Berth does not know get no warning.
  void read_stored(simdjson::dom::element object, std::string_view api_version, std::string_view kind,
                   const std::string& source, Visitor& visitor);

  // "FILE:LINE"
  [[nodiscard]] std::string describe(Place place) const;
  // Adds a warning about the object that is being visited. Repeats, and all after the first twenty, are dropped.
  void warn(const std::string& text);
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void read_folder(const std::string& path, Visitor& visitor);
  simdjson::dom::element parse(std::string_view json, std::size_t line);
  void warn_of(const std::vector<RepeatedKey>& repeated);
  void read_document(const Document& document, Visitor& visitor);
  void read_object(const Field& object, std::size_t line, std::string_view list_version, std::string_view list_kind,
                   Visitor& visitor);

  simdjson::dom::parser parser_;
  std::vector<std::string> files_;
  Place place_;
  std::size_t objects_read_ = 0;
  std::vector<std::string> warnings_;
  std::set<std::string> warned_;
  const Field::Warn warn_ = [this](const std::string& text) { warn(text); };
};

}  // namespace berth
