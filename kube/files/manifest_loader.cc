#include "kube/files/manifest_loader.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include "framework/support/input_error.h"
#include "kube/files/admission.h"
#include "kube/files/documents.h"
#include "kube/files/expansion.h"
#include "kube/files/file_text.h"
#include "kube/files/repeated_keys.h"
#include "kube/manifest/object_decoder.h"
#include "kube/manifest/pod_decoder.h"

namespace berth {
namespace {

constexpr std::size_t kMaxWarnings = 20;

// An API group without a dot, or under k8s.io, is Kubernetes' own: there a known kind in another version is a mistake.
bool is_mistyped(const Schema& schema, std::string_view api_version, std::string_view name) {
  if (!std::ranges::all_of(name, absl::ascii_isalnum) || (api_version == "apps/v1" && name != "ControllerRevision"))
    return true;
  const std::string_view group = api_version.substr(0, api_version.find('/'));
  if (group.find('.') != std::string_view::npos && !group.ends_with("k8s.io")) return false;
  const auto is_alike = [&](std::string_view known) {
    return absl::EqualsIgnoreCase({known.data(), known.size()}, {name.data(), name.size()});
  };
  return std::ranges::any_of(schema.kinds, is_alike, &KindInfo::name) ||
         std::ranges::any_of(std::array{"Deployment", "DaemonSet", "Job", "PriorityClass"}, is_alike);
}

}  // namespace

class ManifestLoader::Reader {
 public:
  Reader(const Schema& schema, Options options)
      : options_(std::move(options)), decoder_(schema), admission_(decoder_.shapes()) {}

  void read(std::string_view text, const std::string& name) {
    files_.push_back(name);
    try {
      const std::size_t read_before = read_ + typed_lists_;
      read_documents(text, [&](const Document& document) { read_document(document); });
      if (read_ + typed_lists_ == read_before) loaded_.warnings.push_back(name + " holds no objects");
    } catch (const InputError& error) {
      throw InputError(name + ":" + error.what());
    }
  }

  LoadedCluster finish() {
    for (const auto& [draft, place] : drafts_) admit(draft, place);
    std::vector<Object> objects;
    Expander expander(loaded_.objects, workloads_, decoder_.shapes(), options_.max_expanded_pods);
    auto copied = loaded_.objects.begin();
    for (std::size_t i = 0; i < workloads_.size(); ++i) {
      const auto end = loaded_.objects.begin() + workload_places_[i].second;
      objects.insert(objects.end(), std::exchange(copied, end), end);
      Expansion made = expander.expand(workloads_[i]);
      if (made.replica_set) objects.emplace_back(made.replica_set);
      std::ranges::move(made.claims, std::back_inserter(made_claims_));
      for (const PodDraft& draft : made.pods) {
        draft.pod->created = options_.now;
        admit(draft, workload_places_[i].first);
        objects.emplace_back(PodPtr(draft.pod));
      }
    }
    objects.insert(objects.end(), std::move_iterator(copied), std::move_iterator(loaded_.objects.end()));
    for (const ClaimDraft& draft : claims_) admission_.admit(draft);
    for (const ClaimDraft& draft : made_claims_) {
      admission_.admit(draft);
      if (!seen_.contains(identity("PersistentVolumeClaim", draft.claim->ns, draft.claim->name)))
        objects.emplace_back(Ptr<PersistentVolumeClaim>(draft.claim));
    }
    for (const std::string& name : namespaces_) {
      if (!seen_.contains(identity("Namespace", "", name)))
        objects.emplace_back(std::make_shared<const Namespace>(
            Namespace{{.name = name, .labels = {{"kubernetes.io/metadata.name", name}}}}));
    }
    loaded_.objects = std::move(objects);
    return std::move(loaded_);
  }

 private:
  struct Place {
    std::uint32_t file = 0;
    std::uint32_t line = 0;
  };
  struct Seen {
    Place place;
    std::size_t content = 0;
  };

  static std::size_t identity(std::string_view kind, std::string_view ns, std::string_view name) {
    return absl::HashOf(kind, ns, name);
  }
  [[nodiscard]] std::string describe(Place place) const { return fmt::format("{}:{}", files_[place.file], place.line); }

  void admit(const PodDraft& draft, Place place) {
    try {
      admission_.admit(draft);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: Pod {}: {}", describe(place), draft.pod->key(), error.what()));
    }
  }

  simdjson::dom::element parse(std::string_view json, std::size_t line) {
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

  void warn_of(const std::vector<RepeatedKey>& repeated) {
    for (const RepeatedKey& each : repeated) {
      place_ = {static_cast<std::uint32_t>(files_.size() - 1), static_cast<std::uint32_t>(each.line)};
      if (each.values_differ) warn_(each.describe());
    }
  }

  void read_document(const Document& document) {
    warn_of(document.repeated_keys);
    const simdjson::dom::element root = parse(document.json, document.line);
    if (root["items"].error() != simdjson::SUCCESS || root["spec"].error() == simdjson::SUCCESS)
      return read_object(root, document.line, "", "");
    // The items of a PodList do not repeat their kind.
    std::string_view kind;
    std::string_view api_version;
    const bool typed = root["kind"].get(kind) == simdjson::SUCCESS &&
                       root["apiVersion"].get(api_version) == simdjson::SUCCESS && kind.ends_with("List");
    const std::string item_kind(typed ? kind.substr(0, kind.size() - 4) : "");
    const std::string item_version(api_version);
    typed_lists_ += item_kind.empty() ? 0 : 1;
    if (!root["items"].is_array() && !root["items"].is_null())
      throw InputError(fmt::format("{}: items must be a list", document.line));
    seen_.reserve(seen_.size() + document.items.size());
    for (const Document::Item& item : document.items)
      read_object(parse(item.json, item.line), item.line, item_version, item_kind);
  }

  void read_object(simdjson::dom::element root, std::size_t line, std::string_view list_version,
                   std::string_view list_kind) {
    place_ = {static_cast<std::uint32_t>(files_.size() - 1), static_cast<std::uint32_t>(line)};
    const Field object(root, &warn_);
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
        object["items"].for_each(
            [&](const Field& item) { read_object(item.raw(), line, api_version, kind.substr(0, kind.size() - 4)); });
      } else {
        take(object, api_version, kind);
      }
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}{}", line,
                                   kind.empty() ? "" : fmt::format("{}{}{}: ", kind, name.empty() ? "" : " ", name),
                                   error.what()));
    }
    if (++read_ % 4096 == 0 && options_.on_progress) options_.on_progress(read_);
  }

  // Overlapping dumps repeat objects; two different ones of a name are a mistake.
  bool is_repeat(const Field& object, std::string_view kind, bool namespaced) {
    const Field metadata = object["metadata"];
    const std::string_view ns = !namespaced                            ? ""
                                : metadata["namespace"].view().empty() ? "default"
                                                                       : metadata["namespace"].view();
    if (namespaced && !namespaces_.contains(ns)) namespaces_.emplace(ns);
    if (metadata["name"].view().empty()) return false;
    const std::string_view uid = metadata["uid"].view();
    const bool is_bulk = kind == "Pod" || kind == "Node";
    const std::size_t content = !uid.empty() ? absl::HashOf(uid)
                                : is_bulk    ? 0
                                             : absl::HashOf(simdjson::minify(object.raw()));
    const auto [seen, is_new] = seen_.try_emplace(identity(kind, ns, metadata["name"].view()), Seen{place_, content});
    if (!is_new && (content == 0 || content != seen->second.content))
      object.reject("is also defined at " + describe(seen->second.place));
    return !is_new;
  }

  void take(const Field& object, std::string_view api_version, std::string_view kind_name) {
    const KindInfo* kind = decoder_.schema().find(api_version, kind_name);
    const std::optional<Workload::Type> workload = workload_type(api_version, kind_name);
    if (kind_name == "PriorityClass" && api_version == "scheduling.k8s.io/v1")
      return admission_.add_priority_class(object);
    if (!kind && !workload) {
      if (is_mistyped(decoder_.schema(), api_version, kind_name))
        object.reject(fmt::format("Kubernetes has no {} in apiVersion {}", kind_name, api_version));
      if (kind_name != "Event") ++loaded_.skipped[std::string(kind_name)];
      return;
    }
    if (is_repeat(object, kind_name, !kind || kind->namespaced)) return;
    if (kind && kind->is<Pod>()) return take_pod(object);
    if (kind) take_other(*kind, object);
    if (!workload) return;
    workloads_.push_back(decode_workload(*workload, object));
    decode_extra_fields(decoder_.schema(), object["spec"]["template"], workloads_.back().shape,
                        *workloads_.back().draft.pod);
    workloads_.back().place = fmt::format("{}: {} {}", describe(place_), kind_name, workloads_.back().meta.name);
    workload_places_.emplace_back(place_, loaded_.objects.size());
  }

  // A pod that someone typed is refused, so that they can mend it. One that is bound or comes from a cluster is a fact.
  void decode_or_salvage(const Field& object, PodShape& shape, Pod& pod) const {
    try {
      decode_pod(object, shape, pod);
    } catch (const InputError& error) {
      const bool is_dumped = !object["metadata"]["uid"].view().empty();
      if (!is_dumped && object["spec"]["nodeName"].view().empty()) throw;
      const bool has_requests = salvage_pod(is_dumped ? Field(object.raw()) : object, error.what(), shape, pod);
      if (!has_requests && !is_dumped) throw;
      warn_(fmt::format("Pod {}/{}: {}; {}", shape.ns, pod.name, error.what(),
                        pod.node_name.empty() ? "it stays pending"
                        : has_requests        ? "the rest of the pod counts"
                                              : "its requests cannot be counted"));
    }
  }

  void take_pod(const Field& object) {
    PodDraft draft{std::make_shared<Pod>()};
    Pod& pod = *draft.pod;
    PodShape shape;
    decode_or_salvage(object, shape, pod);
    decode_extra_fields(decoder_.schema(), object, shape, pod);
    const std::vector<ClaimDraft> claims = admit_pod(object["spec"], shape, draft);
    pod.shape = decoder_.shapes().intern(std::move(shape));
    if (pod.name.empty()) pod.name = object["metadata"]["generateName"].text() + std::to_string(loaded_.objects.size());
    if (pod.created == Time()) pod.created = options_.now;
    if (decoder_.schema().keeps_json) pod.json = simdjson::minify(object.raw());
    // Copies of a dumped pod share its UID.
    if (pod.uid.empty() || !pod_uids_.insert(absl::HashOf(pod.uid)).second) pod.uid = made_up_uid("Pod", pod.key());
    for (const ClaimDraft& pattern : claims) made_claims_.push_back(ephemeral_claim_for(pod, pattern));
    loaded_.objects.emplace_back(PodPtr(draft.pod));
    if (draft.priority_class) drafts_.emplace_back(std::move(draft), place_);
  }

  void take_other(const KindInfo& kind, const Field& object) {
    (void)object["metadata"]["name"].required_text();
    const Object& decoded = loaded_.objects.emplace_back(decoder_.decode(kind, object));
    if (const Node* node = object_as<Node>(&decoded)) {
      if (node->allocatable.pods == 0) warn_("a Node without status.allocatable.pods can take no pod");
      return;
    }
    Meta& meta = const_cast<Meta&>(std::get<AnyObject>(decoded).meta());
    if (const auto claim = std::const_pointer_cast<PersistentVolumeClaim>(object_ptr<PersistentVolumeClaim>(decoded)))
      claims_.push_back({claim, meta.uid.empty() && !object["spec"]["storageClassName"].present()});
    if (meta.uid.empty()) meta.uid = made_up_uid(kind.name, meta.key());
    if (meta.created == Time()) meta.created = options_.now;
    if (const auto* storage_class = object_as<StorageClass>(&decoded)) admission_.add_storage_class(*storage_class);
  }

  Options options_;
  ObjectDecoder decoder_;
  Admission admission_;
  simdjson::dom::parser parser_;
  LoadedCluster loaded_;
  std::vector<std::string> files_;
  Place place_;
  std::size_t read_ = 0;
  std::size_t typed_lists_ = 0;  // Such as a PodList, which a dump has for each namespace, also an empty one.
  absl::flat_hash_map<std::size_t, Seen> seen_;
  absl::flat_hash_set<std::size_t> pod_uids_;
  std::set<std::string, std::less<>> namespaces_;
  std::deque<std::pair<PodDraft, Place>> drafts_;
  std::vector<ClaimDraft> claims_;
  std::vector<ClaimDraft> made_claims_;
  std::vector<Workload> workloads_;
  std::vector<std::pair<Place, std::ptrdiff_t>> workload_places_;  // With the number of objects before each.
  std::set<std::string> warned_;
  const Field::Warn warn_ = [this](const std::string& text) {
    if (warned_.size() < kMaxWarnings && warned_.insert(text).second)
      loaded_.warnings.push_back(describe(place_) + ": " + text);
  };
};

ManifestLoader::ManifestLoader(const Schema& schema, Options options)
    : reader_(std::make_unique<Reader>(schema, std::move(options))) {}
ManifestLoader::~ManifestLoader() = default;

void ManifestLoader::add_text(std::string_view text, const std::string& name) { reader_->read(text, name); }

void ManifestLoader::add_path(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(path, error)) {
    const FileText file(path);
    return add_text(file.view(), file.name());
  }
  std::set<std::string> files;
  for (fs::recursive_directory_iterator entry(path, error); !error && entry != fs::recursive_directory_iterator();
       entry.increment(error)) {
    const std::string extension = absl::AsciiStrToLower(entry->path().extension().string());
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if ((extension == ".yaml" || extension == ".yml" || extension == ".json") && !entry->is_directory()) {
      files.insert(entry->path());
    }
  }
  if (error) throw InputError(path + ": " + error.message());
  if (files.empty()) throw InputError(path + ": the folder has no .yaml, .yml or .json file");
  for (const std::string& file : files) add_path(file);
}

LoadedCluster ManifestLoader::finish() { return reader_->finish(); }

}  // namespace berth
