#include "kube/files/manifest_reader.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "framework/support/input_error.h"
#include "kube/files/file_text.h"
#include "kube/files/repeated_keys.h"

namespace berth {
namespace {

constexpr std::size_t kMaxWarnings = 20;

std::set<std::string> manifests_in(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::set<std::string> files;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    const std::string extension = absl::AsciiStrToLower(entry->path().extension().string());
    const std::string name = entry->path().filename();
    // To read the files beside these as they stand would judge something that is never applied.
    if (name == "kustomization.yaml" || name == "kustomization.yml" || name == "Kustomization")
      throw InputError(fmt::format("{}: {}", entry->path().string(), kRenderKustomization));
    if (name == "Chart.yaml") {
      throw InputError(entry->path().string() +
                       ": Berth does not render a chart; pipe `helm template` to it, and give - as the path");
    }
    if (name.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if ((extension == ".yaml" || extension == ".yml" || extension == ".json") && !entry->is_directory()) {
      files.insert(entry->path());
    }
  }
  if (error) throw InputError(folder + ": " + error.message());
  if (files.empty()) throw InputError(folder + ": the folder has no .yaml, .yml or .json file");
  return files;
}

// Even a manifest that is damaged or cut short has one of these words, unless it is in UTF-16.
bool may_be_manifest(std::string_view text) {
  using namespace std::string_view_literals;
  return std::ranges::any_of(std::array{"apiVersion"sv, "metadata"sv, "\0"sv},
                             [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

}  // namespace

void ManifestReader::read_folder(const std::string& path, Visitor& visitor) {
  const std::set<std::string> files = manifests_in(path);
  std::vector<std::string> skipped;
  for (const std::string& name : files) {
    const FileText file(name);
    may_be_manifest(file.view()) ? read_text(file.view(), name, visitor) : skipped.push_back(name);
  }
  if (skipped.empty()) return;
  warnings_.push_back(fmt::format("skipped {}{}: no Kubernetes objects", skipped.front(),
                                  skipped.size() > 1 ? fmt::format(" and {} more", skipped.size() - 1) : ""));
}

void ManifestReader::read_path(const std::string& path, Visitor& visitor) {
  if (std::error_code error; std::filesystem::is_directory(path, error)) return read_folder(path, visitor);
  const FileText file(path);
  read_text(file.view(), file.name(), visitor);
}

void ManifestReader::read_text(std::string_view text, const std::string& name, Visitor& visitor) try {
  files_.push_back(name);
  const std::size_t read_before = objects_read_;
  read_documents(text, [&](const Document& document) { read_document(document, visitor); });
  if (objects_read_ == read_before) warnings_.push_back(name + " holds no objects");
} catch (const InputError& error) {
  throw InputError(name + ":" + error.what());
}

void ManifestReader::read_stored(simdjson::dom::element object, std::string_view api_version, std::string_view kind,
                                 const std::string& source, Visitor& visitor) try {
  if (files_.empty() || files_.back() != source) {
    files_.push_back(source);
    place_.line = 0;
  }
  read_object(Field(object), place_.line + 1, api_version, kind, visitor);
} catch (const InputError& error) {
  throw InputError(source + ":" + error.what());
}

std::string ManifestReader::describe(Place place) const { return fmt::format("{}:{}", files_[place.file], place.line); }

void ManifestReader::warn(const std::string& text) {
  if (warned_.size() < kMaxWarnings && warned_.insert(text).second) warnings_.push_back(describe(place_) + ": " + text);
}

simdjson::dom::element ManifestReader::parse(std::string_view json, std::size_t line) {
  simdjson::dom::element root;
  if (parser_.parse(json.data(), json.size()).get(root) != simdjson::SUCCESS) throw_syntax_error(json, line);
  if (!root.is_object())
    throw InputError(fmt::format("{}: expected a Kubernetes object, with apiVersion and kind", line));
  // The API server never repeats a key, and looking would slow down a large dump.
  if (root["metadata"]["uid"].is_string()) return root;
  std::vector<RepeatedKey> repeated;
  if (const auto cleaned = without_repeated_keys(root, line, repeated)) root = parser_.parse(*cleaned);
  warn_of(repeated);
  return root;
}

void ManifestReader::warn_of(const std::vector<RepeatedKey>& repeated) {
  for (const RepeatedKey& each : repeated) {
    place_ = {static_cast<std::uint32_t>(files_.size() - 1), static_cast<std::uint32_t>(each.line)};
    if (each.values_differ) warn(each.describe());
  }
}

void ManifestReader::read_document(const Document& document, Visitor& visitor) {
  warn_of(document.repeated_keys);
  const simdjson::dom::element root = parse(document.json, document.line);
  if (root["items"].error() != simdjson::SUCCESS || root["spec"].error() == simdjson::SUCCESS)
    return read_object(Field(root, &warn_), document.line, "", "", visitor);
  // The items of a PodList do not repeat their kind.
  std::string_view kind;
  std::string_view api_version;
  const bool typed = root["kind"].get(kind) == simdjson::SUCCESS &&
                     root["apiVersion"].get(api_version) == simdjson::SUCCESS && kind.ends_with("List");
  const std::string item_kind(typed ? kind.substr(0, kind.size() - 4) : "");
  const std::string item_version(api_version);
  if (!root["items"].is_array() && !root["items"].is_null())
    throw InputError(fmt::format("{}: items must be a list", document.line));
  // A dump has a typed list for each namespace, also an empty one, which needs no warning.
  objects_read_ += item_kind.empty() ? 0 : 1;
  visitor.on_list(document.items.size());
  for (const Document::Item& item : document.items)
    read_object(Field(parse(item.json, item.line), &warn_), item.line, item_version, item_kind, visitor);
}

void ManifestReader::read_object(const Field& object, std::size_t line, std::string_view list_version,
                                 std::string_view list_kind, Visitor& visitor) {
  place_ = {static_cast<std::uint32_t>(files_.size() - 1), static_cast<std::uint32_t>(line)};
  std::string_view kind;
  std::string_view name;
  try {
    kind = object["kind"].view(list_kind);
    const std::string_view api_version = object["apiVersion"].view(list_version);
    if (kind.empty() || api_version.empty())
      object.reject(
          fmt::format("expected a Kubernetes object, but this has no {}", kind.empty() ? "kind" : "apiVersion"));
    name = object["metadata"]["name"].view();
    if (kind.ends_with("List") && object["items"].present()) {
      object["items"].for_each([&](const Field& item) {
        read_object(Field(item.raw(), &warn_), line, api_version, kind.substr(0, kind.size() - 4), visitor);
      });
    } else {
      visitor.on_object(object, api_version, kind, place_);
    }
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}{}", line,
                                 kind.empty() ? "" : fmt::format("{}{}{}: ", kind, name.empty() ? "" : " ", name),
                                 error.what()));
  }
  ++objects_read_;
}

}  // namespace berth
