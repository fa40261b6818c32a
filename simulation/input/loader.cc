#include "simulation/input/loader.h"

#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "framework/support/input_error.h"
#include "kube/files/file_text.h"
#include "simulation/input/immutable_fields.h"
#include "simulation/input/json_pattern.h"
#include "simulation/input/redaction.h"
#include "simulation/input/skipped_kinds.h"
#include "simulation/input/strategic_merge.h"
#include "simulation/input/workload_kinds.h"

namespace berth::simulation {
namespace {

using Place = ManifestReader::Place;

constexpr std::size_t kMaxReplacementNotices = 20;

std::string_view namespace_of(const KindSpec& kind, const Field& metadata, std::string_view fallback) {
  if (!kind.namespaced) return "";
  const std::string_view ns = metadata["namespace"].view();
  return ns.empty() ? fallback : ns;
}

// Overlapping dumps repeat objects, which needs no notice.
bool is_same_version(const Record& a, const Record& b) {
  if (const Pod* pod = a.pod()) {
    const auto compared = [](const Pod& each) {
      return std::tie(each.shape, each.uid, each.node_name, each.annotations, each.terminating, each.finished);
    };
    return compared(*pod) == compared(*b.pod()) && a.details == b.details;
  }
  if (const Node* node = a.node()) return *node == *b.node() && a.details == b.details;
  if (const auto* workload = a.as<Workload>()) {
    const Workload& other = *b.as<Workload>();
    return workload->replicas == other.replicas && workload->strategy == other.strategy &&
           workload->pod_template->fingerprint.whole == other.pod_template->fingerprint.whole;
  }
  return a.details->json == b.details->json;
}

// What `kubectl apply` would leave of `current`, which is null for a new object.
nlohmann::json apply_to(nlohmann::json current, nlohmann::json applied, const nlohmann::json& last_applied,
                        bool has_merge_keys) {
  for (const char* set_by_server : {"uid", "resourceVersion", "creationTimestamp"})
    applied["metadata"].erase(set_by_server);
  const nlohmann::json::json_pointer annotations("/metadata/annotations");
  if (current.contains(annotations) && current[annotations].is_object())
    current[annotations].erase(std::string(kRedactedAnnotation));
  merge_applied(current, applied, last_applied, has_merge_keys);
  return current;
}

void check_pod_spec(const Record& applied) {
  const auto* workload = applied.as<Workload>();
  const PodFacts* facts = workload != nullptr ? workload->pod_template->facts.get() : applied.as<PodFacts>();
  if (facts != nullptr && !facts->fault.empty())
    throw InputError(facts->fault + ", so the API server would refuse this");
}

// An object that no API server has stored is its own last applied configuration.
nlohmann::json last_applied_of(const Field& object) {
  const Field metadata = object["metadata"];
  const std::string text =
      metadata["uid"].view().empty() ? object.json() : metadata["annotations"][kLastAppliedAnnotation].text();
  nlohmann::json last_applied = nlohmann::json::parse(text, nullptr, false);
  if (!last_applied.is_object()) return nullptr;
  last_applied.erase("status");
  if (last_applied["metadata"].is_object()) last_applied["metadata"].erase("uid");
  return last_applied;
}

}  // namespace

class Loader::Parts final : public ManifestReader::Visitor {
 public:
  Parts(Schema schema, Time now, std::function<void(std::size_t)> on_progress) : on_progress_(std::move(on_progress)) {
    input_.decoder = std::make_unique<RecordDecoder>(std::move(schema), now);
  }

  void on_list(std::size_t size) override { input_.store.reserve(size); }

  void on_object(const Field& object, std::string_view api_version, std::string_view kind_name, Place place) override {
    if (++objects_read_ % 4096 == 0 && on_progress_) on_progress_(objects_read_);
    const KindSpec* kind = input_.decoder->find_kind(api_version, kind_name);
    objects_applied += is_applying ? 1 : 0;
    if (kind == nullptr) return add_other(object, api_version, kind_name, place);
    const Field metadata = object["metadata"];
    const std::string_view ns = namespace_of(*kind, metadata, default_namespace());
    if (kind->namespaced && !namespaces_.contains(ns)) namespaces_.emplace(ns);
    is_applying ? note_applied(*kind, object, ns, place) : add(*kind, object, ns, place);
  }

  Input finish() {
    for (const Foreign& each : foreign_) expand(each);
    input_.is_empty = input_.store.size() == 0;
    for (const auto& [kind, version] : other_versions_)
      input_.unmodelled.emplace_back(kind, "Berth does not read it in " + version + ", so those objects are left out");
    for (const Applied& each : applied_) input_.applied.push_back(merge(each));
    add_missing_namespaces();
    if (replaced_ > kMaxReplacementNotices)
      input_.notices.push_back(
          fmt::format("{} more objects replace earlier copies", replaced_ - kMaxReplacementNotices));
    const auto describe = [](std::string* out, const auto& kind) {
      *out += fmt::format("{} {}", kind.second, kind.first);
    };
    if (!skipped_.empty())
      input_.notices.push_back("skipped kinds that Berth does not read: " + absl::StrJoin(skipped_, ", ", describe));
    input_.warnings = reader->warnings();
    input_.place_of = [reader = reader, places = std::move(places_)](ObjectId id) {
      return id < places.size() ? reader->describe(places[id]) : "";
    };
    return std::move(input_);
  }

  std::shared_ptr<ManifestReader> reader = std::make_shared<ManifestReader>();
  WorkloadKinds workload_kinds;
  bool is_applying = false;
  std::size_t objects_applied = 0;
  std::string applied_ns = "default";

 private:
  using Name = std::tuple<const KindSpec*, std::string, std::string>;
  struct Applied {
    Name name;
    nlohmann::json object;
    Place place;
  };
  struct Current {  // NOLINT(bugprone-exception-escape): nlohmann::json allocates while it frees.
    nlohmann::json object;
    nlohmann::json last_applied;
  };
  // An object of a kind that is not read, which may be a workload or serve one.
  struct Foreign {     // NOLINT(bugprone-exception-escape): as above.
    std::string kind;  // As WorkloadKinds has it.
    std::string ns;
    std::string name;
    nlohmann::json object;
    Place place;
    bool is_applied = false;

    [[nodiscard]] std::string title() const { return fmt::format("{}/{}/{}", kind, ns, name); }
  };

  [[nodiscard]] std::string_view default_namespace() const {
    return is_applying ? std::string_view(applied_ns) : "default";
  }

  void add_other(const Field& object, std::string_view api_version, std::string_view kind, Place place) {
    if (is_mistyped(*input_.decoder, api_version, kind))
      object.reject(fmt::format("Kubernetes has no {} in apiVersion {}", kind, api_version));
    if (api_version.starts_with("kustomize.config.k8s.io/")) object.reject(kRenderKustomization);
    if (kind == "Event") return;
    const Field metadata = object["metadata"];
    const std::string_view ns = metadata["namespace"].view();
    const std::string_view group = api_version.substr(0, api_version.find('/'));
    const bool has_domain = group.find('.') != std::string_view::npos;
    Foreign other{has_domain ? fmt::format("{}.{}", kind, group) : std::string(kind),
                  std::string(ns.empty() ? default_namespace() : ns),
                  metadata["name"].text(),
                  nullptr,
                  place,
                  is_applying};
    const auto whole = [&] { return nlohmann::json::parse(object.json()); };
    // The pods of a stored workload are in the input already.
    if (workload_kinds.has(other.kind) && (is_applying || !metadata["uid"].present())) {
      other.object = whole();
      other.object.merge_patch({{"apiVersion", api_version}, {"kind", kind}, {"metadata", {{"namespace", other.ns}}}});
      foreign_.push_back(std::move(other));
      return;
    }
    ++skipped_[std::string(kind)];
    if (has_domain && holds_containers(object.raw())) {
      nlohmann::json& kept = usable_[{std::string(kind), std::string(ns), other.name}];
      if (is_applying || kept.is_null()) kept = whole();
    }
    if (is_other_version(*input_.decoder, api_version, kind)) {
      other_versions_.emplace(kind, api_version);
    } else if (is_autoscaler(kind)) {
      note_autoscaler(other, object["spec"]);
    } else if (!workload_kinds.makes_no_pods(other.kind) && may_make_pods(object, has_domain, is_applying)) {
      leave_unjudged(other, "Berth does not know which pods its kind makes; --workload-kinds can say");
    }
  }

  void note_autoscaler(const Foreign& autoscaler, const Field& spec) {
    input_.unmodelled.emplace_back(
        autoscaler.title(),
        "autoscalers do not run, so pods keep their size, and their number rises only to a minimum");
    const Field target = spec["scaleTargetRef"];
    input_.floors.push_back({target["kind"].text("Deployment"), autoscaler.ns, target["name"].text(),
                             std::max(spec["minReplicas"].int32(), spec["minReplicaCount"].int32()),
                             autoscaler.is_applied});
  }

  void leave_unjudged(const Foreign& workload, std::string reason) {
    input_.unmodelled.emplace_back(workload.title(), std::move(reason));
    input_.has_unjudged_edits |= workload.is_applied;
  }

  // The kind is not noted, since a workload may run through one of another kind that has its name.
  void note_controller(const Record& record, std::string_view ns) {
    const auto* workload = record.as<Workload>();
    const ControllerRef* controller = record.pod() != nullptr ? &record.pod()->shape->controller
                                      : workload != nullptr   ? &workload->controller
                                                              : nullptr;
    if (controller != nullptr && controller->api_version.find('.') != std::string::npos)
      running_.emplace(ns, controller->name);
  }

  void expand(const Foreign& workload) try {
    const auto find = [&](const std::string& kind, const std::string& name) {
      auto found = usable_.find({kind, workload.ns, name});
      if (found == usable_.end()) found = usable_.find({kind, "", name});
      return found != usable_.end() ? &found->second : nullptr;
    };
    const Expansion expansion = workload_kinds.expand(workload.kind, workload.object, find);
    // A Deployment's controller takes over the ReplicaSets that run. Any other would make their pods a second time.
    if (expansion.as != "Deployment" && running_.contains({workload.ns, workload.name}))
      return leave_unjudged(workload, "it has pods already, and Berth does not know what a change does to them");
    for (const std::string& reason : expansion.unjudged) leave_unjudged(workload, reason);
    namespaces_.insert(workload.ns);
    simdjson::dom::parser parser;
    const Field::Warn warn = [&](const std::string& text) {
      input_.notices.push_back(fmt::format("{}: {}", reader->describe(workload.place), text));
    };
    for (const nlohmann::json& gang : expansion.gangs) {
      if (const KindSpec* kind = input_.decoder->find_kind(gang["apiVersion"].get<std::string>(), "PodGroup"))
        add_made(workload, input_.decoder->decode(*kind, Field(parse_json(parser, gang.dump()))));
    }
    for (const nlohmann::json& part : expansion.parts) {
      Record record = input_.decoder->decode_part(expansion.as, Field(parse_json(parser, part.dump()), &warn));
      const_cast<Workload*>(record.as<Workload>())->place = reader->describe(workload.place);
      add_made(workload, std::move(record));
    }
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}: {} {}: {}", reader->describe(workload.place), workload.kind, workload.name, error.what()));
  }

  void add_made(const Foreign& origin, Record record) {
    const Details& made = *record.details;
    if (origin.is_applied) {
      input_.applied.push_back({made.kind, made.ns, made.name, record, reader->describe(origin.place)});
      return;
    }
    const ObjectId id = input_.store.id_for(made.kind, made.ns, made.name);
    places_.resize(input_.store.size());
    places_[id] = origin.place;
    input_.store.set(id, std::move(record));
  }

  // Each copy of a dumped pod has its UID, and a pod from a manifest has none.
  void give_identity(const Field& object, Pod& pod, const Record& replaced) {
    if (pod.name.empty()) pod.name = object["metadata"]["generateName"].text() + std::to_string(input_.store.size());
    if (replaced.pod() != nullptr && replaced.pod()->uid == pod.uid) return;
    if (pod.uid.empty() || !pod_uids_.insert(absl::HashOf(pod.uid)).second) pod.uid = made_up_uid("Pod", pod.key());
  }

  void add(const KindSpec& kind, const Field& object, std::string_view ns, Place place) {
    Record record = input_.decoder->decode(kind, object, [&](const std::string& text) { reader->warn(text); });
    Store& store = input_.store;
    const std::string kind_name = qualified_kind(kind.api_version, kind.name);
    std::string_view name = object["metadata"]["name"].view(record.details->name);
    if (const Pod* pod = record.pod()) {
      give_identity(object, const_cast<Pod&>(*pod), pod->uid.empty() ? store[kNoObject] : store.get("Pod", ns, name));
      name = pod->name;
    }
    if (record.node() != nullptr) input_.kubelet_versions.insert(object["status"]["nodeInfo"]["kubeletVersion"].text());
    if (record.node() != nullptr && record.node()->allocatable.pods == 0)
      reader->warn("a Node without status.allocatable.pods can take no pod");
    const ObjectId id = store.id_for(kind_name, ns, name);
    places_.resize(store.size());
    const Record& earlier = store[id];
    if (earlier.exists() && !is_same_version(earlier, record) && ++replaced_ <= kMaxReplacementNotices) {
      input_.notices.push_back(fmt::format("{}: {} {} replaces the copy at {}", reader->describe(place), kind.name,
                                           name, reader->describe(places_[id])));
    }
    if (auto* workload = const_cast<Workload*>(record.as<Workload>())) {
      workload->place = reader->describe(place);
      if (earlier.exists()) inherit(*workload, *earlier.as<Workload>());
    }
    note_controller(record, ns);
    if (!current_.empty()) keep_if_applied({&kind, std::string(ns), std::string(name)}, object);
    places_[id] = place;
    store.set(id, std::move(record));
  }

  void keep_if_applied(const Name& name, const Field& object) {
    if (const auto found = current_.find(name); found != current_.end())
      found->second = {nlohmann::json::parse(object.json()), last_applied_of(object)};
  }

  void note_applied(const KindSpec& kind, const Field& object, std::string_view ns, Place place) {
    Name name{&kind, ns, object["metadata"]["name"].required_text()};
    current_.try_emplace(name);
    applied_.push_back({std::move(name), nlohmann::json::parse(object.json()), place});
    if (kind.namespaced) applied_.back().object["metadata"]["namespace"] = ns;
  }

  // An object that was meant to change another and lands beside it is most often a missing -n.
  void note_namesakes(const Edit& edit, const Field::Warn& warn) const {
    const auto other = std::ranges::find_if(
        namespaces_, [&](const std::string& ns) { return input_.store.get(edit.kind, ns, edit.name).exists(); });
    if (other != namespaces_.end())
      warn(
          fmt::format("it is new in namespace {}, and namespace {} has one of this name; -n sets the namespace of "
                      "objects that state none",
                      edit.ns, *other));
  }

  Edit merge(const Applied& applied) {
    const auto& [kind, ns, name] = applied.name;
    Edit edit{qualified_kind(kind->api_version, kind->name), ns, name, {}, reader->describe(applied.place)};
    const std::string subject = fmt::format("{}: {} {}: ", edit.place, kind->name, name);
    Current& current = current_.at(applied.name);
    const bool is_new = current.object.is_null();
    const bool lacks_last_applied = !is_new && current.last_applied.is_null();
    const std::string before = current.object.dump();
    current.object = apply_to(std::move(current.object), applied.object, current.last_applied, edit.kind == kind->name);
    current.last_applied = applied.object;
    // Kueue decides when such a Job runs, so the edit is judged as if it had been started.
    if (edit.kind == "Job" && value_at(current.object, ".metadata.labels").contains(kKueueQueueLabel) &&
        current.object["spec"].is_object())
      current.object["spec"].erase("suspend");
    const Field::Warn warn = [&](const std::string& text) { input_.notices.push_back(subject + text); };
    if (is_new && kind->namespaced) note_namesakes(edit, warn);
    try {
      simdjson::dom::parser parser;
      simdjson::dom::parser parser_of_before;
      const Field after(parse_json(parser, current.object.dump()), &warn);
      edit.record = input_.decoder->decode(*kind, after);
      if (!is_new) check_immutable_fields(edit.kind, Field(parse_json(parser_of_before, before)), after);
      check_pod_spec(edit.record);
    } catch (const InputError& error) {
      throw InputError(subject + error.what());
    }
    auto* workload = const_cast<Workload*>(edit.record.as<Workload>());
    if (workload == nullptr) return edit;
    workload->place = edit.place;
    for (std::string& reason : unread_topology_rules(value_at(current.object, ".spec.template"))) {
      input_.unmodelled.emplace_back(workload->title(), std::move(reason));
      input_.has_unjudged_edits = true;
    }
    if (lacks_last_applied) warn("it has no last applied configuration, so fields that the file leaves out stay");
    return edit;
  }

  void add_missing_namespaces() {
    for (const std::string& name : namespaces_) {
      const ObjectId id = input_.store.id_for("Namespace", "", name);
      if (input_.store[id].exists()) continue;
      simdjson::dom::parser parser;
      const Field object(parse_json(parser, nlohmann::json({{"metadata", {{"name", name}}}}).dump()));
      input_.store.set(id, input_.decoder->decode(*input_.decoder->find_kind("v1", "Namespace"), object));
    }
  }

  std::function<void(std::size_t)> on_progress_;
  Input input_;
  std::size_t objects_read_ = 0;
  std::size_t replaced_ = 0;
  std::deque<Place> places_;  // By ObjectId.
  std::map<std::string, std::size_t> skipped_;
  std::set<std::pair<std::string, std::string>> other_versions_;  // Kinds, each with a version that is not read.
  std::set<std::string, std::less<>> namespaces_;
  absl::flat_hash_set<std::size_t> pod_uids_;  // Their hashes.
  std::vector<Applied> applied_;
  std::vector<Foreign> foreign_;                                                        // Those to expand.
  std::map<std::tuple<std::string, std::string, std::string>, nlohmann::json> usable_;  // By kind, namespace and name.
  absl::flat_hash_set<std::pair<std::string, std::string>> running_;  // Custom controllers of the input's objects.
  std::map<Name, Current> current_;  // The objects that are to be applied, as the cluster has them.
};

Loader::Loader(Schema schema, Time now, std::function<void(std::size_t)> on_progress)
    : parts_(std::make_unique<Parts>(std::move(schema), now, std::move(on_progress))) {}

Loader::~Loader() = default;

void Loader::add_workload_kinds(const std::string& path) { parts_->workload_kinds.add(read_small_file(path), path); }

void Loader::apply_in_namespace(std::string ns) { parts_->applied_ns = std::move(ns); }

void Loader::apply_path(const std::string& path) {
  parts_->is_applying = true;
  const std::size_t before = parts_->objects_applied;
  parts_->reader->read_path(path, *parts_);
  if (parts_->objects_applied == before) throw InputError(path + " holds no objects to apply");
}

void Loader::add_path(const std::string& path) {
  parts_->is_applying = false;
  parts_->reader->read_path(path, *parts_);
}

void Loader::add_text(std::string_view text, const std::string& name) {
  parts_->is_applying = false;
  parts_->reader->read_text(text, name, *parts_);
}

void Loader::add_stored(simdjson::dom::element object, const KindSpec& kind, const std::string& source) {
  parts_->is_applying = false;
  parts_->reader->read_stored(object, kind.api_version, kind.name, source, *parts_);
}

Input Loader::finish() { return parts_->finish(); }

}  // namespace berth::simulation
