#include "simulation/input/workload_kinds.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "framework/support/input_error.h"
#include "kube/files/limits.h"
#include "kube/files/settings_file.h"
#include "simulation/input/json_pattern.h"
#include "simulation/input/workload.h"

namespace berth::simulation {
namespace {

using nlohmann::json;

constexpr std::string_view kBuiltInKinds =
#include "workload_kinds.inc"
    ;
// What a workload takes beside its text.
constexpr std::size_t kBytesPerPart = 1000;
constexpr const char* kPartLabel = "berth.scheduling/part";
constexpr const char* kCoschedulingLabel = "scheduling.x-k8s.io/pod-group";
constexpr const char* kVolcanoAnnotation = "scheduling.k8s.io/group-name";

std::int64_t count_in(const json& value) {
  if (value.is_null()) return 1;
  if (!value.is_number_integer() || value < 0 || value > kMaxExpandedPods)
    throw InputError(
        fmt::format("a count of pods must be a whole number from 0 to {}, not {}", kMaxExpandedPods, value.dump()));
  return value;
}

std::int64_t product_of(const json& factors) {
  std::int64_t product = 1;
  for (const json& factor : factors) product = count_in(product * count_in(factor));
  return product;
}

// An amount as the JVM takes it, such as "4g" or "512m". Spark takes a bare number as MiB.
std::int64_t mebibytes_in(const json& amount) {
  const std::string text = absl::AsciiStrToLower(amount.is_string() ? amount.get<std::string>() : amount.dump());
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string unit = text.substr(digits);
  const std::size_t power = unit.empty() ? 1 : std::string_view("kmgt").find(unit.front());
  std::int32_t number = 0;
  if (!absl::SimpleAtoi(text.substr(0, digits), &number) || power == std::string_view::npos ||
      (unit.size() > 1 && unit.substr(1) != "b"))
    throw InputError(fmt::format("{} is not an amount of memory as Spark takes it, such as 4g", amount.dump()));
  return (std::int64_t{number} << (10 * power)) >> 10U;
}

// A Spark pod requests its heap and an overhead, which is larger for languages that run outside the JVM.
std::string spark_memory(const json& scope) {
  const std::int64_t heap = mebibytes_in(fill_pattern(".item.memory | 1g", scope));
  const json& type = value_at(scope, ".spec.type");
  double factor = type == "Python" || type == "R" ? 0.4 : 0.1;
  if (const json& given = value_at(scope, ".spec.memoryOverheadFactor"); !given.is_null()) {
    if (!absl::SimpleAtod(given.get<std::string>(), &factor) || !(factor >= 0 && factor <= 100))
      throw InputError("spec.memoryOverheadFactor: must be a fraction such as 0.2");
  }
  const json& overhead = value_at(scope, ".item.memoryOverhead");
  const auto share = static_cast<std::int64_t>(factor * static_cast<double>(heap));
  return fmt::format("{}Mi", heap + (overhead.is_null() ? std::max<std::int64_t>(share, 384) : mebibytes_in(overhead)));
}

// Works out one object's Expansion from its kind's entry.
class Expander {
 public:
  Expander(const json& entry, json object, std::size_t& bytes_made)
      : entry_(entry), scope_(std::move(object)), bytes_made_(bytes_made) {
    made_.as = entry.value("as", "Job");
  }

  Expansion run(const WorkloadKinds::FindObject& find) && {
    const bool is_queued = value_at(scope_, ".metadata.labels").contains(kKueueQueueLabel);
    if (is_set(filled(entry_, "suspended")) && !is_queued) return std::move(made_);
    if (entry_.contains("uses")) add_used_object(find);
    for (const json& path : value_at(entry_, ".unread")) {
      if (is_set(fill_pattern(path, scope_)))
        made_.unjudged.push_back(path.get<std::string>().substr(1) + " is not read");
    }
    note_topology_rules(scope_);
    const json& metadata = scope_["metadata"];
    const std::string name = metadata.value("name", metadata.value("generateName", "") + "new");
    const std::int64_t copies = count_in(filled(entry_, "copies"));
    for (std::int64_t copy = 0; copy < copies && (copy == 0 || !made_.parts.empty()); ++copy)
      add_copy(name, entry_.contains("copies") ? fmt::format("{}-{}", name, copy) : name);
    if (made_.parts.empty() && copies != 0) made_.unjudged.emplace_back("it has no pod template where Berth looks");
    return std::move(made_);
  }

 private:
  [[nodiscard]] json filled(const json& holder, const char* member) const {
    return fill_pattern(value_at(holder, member), scope_);
  }

  void add_used_object(const WorkloadKinds::FindObject& find) {
    const json wanted = filled(entry_, "uses");
    const std::string kind = wanted.at("kind");
    const std::string name = wanted.value("name", "");
    if (const json* used = find(kind, name)) {
      scope_["used"] = *used;
    } else {
      made_.unjudged.push_back(fmt::format("its {} {} is not in the input; add it with -f", kind, name));
    }
  }

  void note_topology_rules(const json& holder) {
    std::ranges::move(unread_topology_rules(holder), std::back_inserter(made_.unjudged));
  }

  // An operator gives its pods more labels than the table does. A constraint on one of those would select nothing here.
  void note_missing_labels(const json& value, std::string_view domain, const json& labels) {
    const auto note = [&](const std::string& key) {
      if (key.starts_with(domain) && !labels.contains(key))
        made_.unjudged.push_back(fmt::format("its constraints use the label {}, which only its operator adds", key));
    };
    if (value.is_string()) note(value);
    if (value.is_primitive()) return;
    for (const auto& member : value.items()) {
      if (member.key() == "topologyKey" || member.key() == "nodeAffinity") continue;
      note(member.key());
      note_missing_labels(member.value(), domain, labels);
    }
  }

  void add_copy(const std::string& object_name, const std::string& name) {
    const std::size_t first = made_.parts.size();
    pods_ = 0;
    for (const json& part : entry_["parts"]) {
      const json items = part.contains("each") ? filled(part, "each") : json::array({nullptr});
      for (const auto& item : items.items()) {
        scope_["item"] = item.value();
        json role = filled(part, "name");
        if (role.is_null() && part.contains("each")) role = fill_pattern(".item.name | " + item.key(), scope_);
        const std::string suffix =
            role.is_null() ? "" : '-' + (role.is_string() ? role.get<std::string>() : role.dump());
        add_part(part, object_name, name + absl::AsciiStrToLower(suffix));
      }
    }
    if (entry_.contains("gang") || entry_.contains("volcanoGang")) add_gang(name, first);
  }

  // Null for a part that the object does not have.
  [[nodiscard]] json template_of(const json& part) const {
    json pod = filled(part, "template");
    json resources = filled(part, "resources");
    if (pod.is_null() && resources.is_null()) return nullptr;
    if (part.value("sparkMemory", false)) resources["requests"]["memory"] = spark_memory(scope_);
    if (const json spec = filled(part, "podSpec"); !spec.is_null()) pod["spec"].merge_patch(spec);
    if (const json labels = filled(part, "labels"); !labels.is_null()) pod["metadata"]["labels"].merge_patch(labels);
    if (resources.is_null()) return pod;
    json& container = pod["spec"]["containers"][0];
    container.emplace("name", "main");
    container["resources"] = std::move(resources);
    return pod;
  }

  void add_part(const json& part, const std::string& object_name, const std::string& name) {
    json pod = template_of(part);
    if (pod.is_null()) return;
    bytes_made_ += kBytesPerPart + pod.dump().size();
    if (bytes_made_ > kMaxPartBytes)
      throw InputError(fmt::format("custom workloads expand past the limit of {} MiB", kMaxPartBytes >> 20U));
    note_topology_rules(pod);
    const std::int64_t least = part.contains("least") ? product_of(filled(part, "least")) : 0;
    const std::int64_t count = std::max(product_of(filled(part, "count")) - part.value("minus", 0), least);
    pods_ += count;
    json spec = filled(part, "spec");
    if (const std::string key = entry_.value("nameLabel", ""); !key.empty()) {
      json& labels = pod["metadata"]["labels"];
      labels[key] = object_name;
      for (const char* path : {".spec.affinity", ".spec.topologySpreadConstraints"})
        note_missing_labels(value_at(pod, path), key.substr(0, key.find('/')) + '/', labels);
    }
    if (made_.as != "Job" && !spec.contains("selector"))
      spec["selector"]["matchLabels"][kPartLabel] = pod["metadata"]["labels"][kPartLabel] = name;
    spec[made_.as == "Job" ? "parallelism" : "replicas"] = count;
    spec["template"] = std::move(pod);
    made_.parts.push_back({{"apiVersion", scope_["apiVersion"]},
                           {"kind", scope_["kind"]},
                           {"metadata", {{"name", name}, {"namespace", scope_["metadata"]["namespace"]}}},
                           {"spec", std::move(spec)}});
  }

  // Of the parts from `first` on, unless their templates name a group themselves.
  void add_gang(const std::string& name, std::size_t first) {
    const auto names_group = [](const json& part) {
      const json& pod = part["spec"]["template"];
      return value_at(pod, ".metadata.labels").contains(kCoschedulingLabel) ||
             value_at(pod, ".metadata.annotations").contains(kVolcanoAnnotation) ||
             !value_at(pod, ".spec.schedulingGroup").is_null();
    };
    const std::span parts = std::span(made_.parts).subspan(first);
    if (pods_ == 0 || std::ranges::any_of(parts, names_group)) return;
    const bool is_volcano = entry_.contains("volcanoGang");
    for (json& part : parts) {
      json& metadata = part["spec"]["template"]["metadata"];
      (is_volcano ? metadata["annotations"][kVolcanoAnnotation] : metadata["labels"][kCoschedulingLabel]) = name;
    }
    json spec = filled(entry_, is_volcano ? "volcanoGang" : "gang");
    spec.emplace("minMember", pods_);
    made_.gangs.push_back(
        {{"apiVersion", is_volcano ? "scheduling.volcano.sh/v1beta1" : "scheduling.x-k8s.io/v1alpha1"},
         {"kind", "PodGroup"},
         {"metadata",
          {{"name", name},
           {"namespace", scope_["metadata"]["namespace"]},
           {"labels", value_at(scope_, ".metadata.labels")},
           {"annotations", value_at(scope_, ".metadata.annotations")}}},
         {"spec", std::move(spec)}});
  }

  const json& entry_;
  json scope_;             // What paths start from: the object, with the members `item` and `used`.
  std::int64_t pods_ = 0;  // Of the present copy.
  std::size_t& bytes_made_;
  Expansion made_;
};

void check_entry(const Settings& entry) {
  entry.allow_only(
      {"kind", "as", "suspended", "nameLabel", "uses", "copies", "gang", "volcanoGang", "parts", "unread"});
  if (entry["kind"].text().empty()) entry["kind"].reject("must be given, as KIND.GROUP");
  (void)entry["as"].choice({"Job", "ReplicaSet", "Deployment"}, 0);
  if (entry["parts"].items().empty()) entry["parts"].reject("must list where the pod templates are");
  for (const Settings& part : entry["parts"].items()) {
    part.allow_only({"each", "name", "template", "count", "minus", "least", "labels", "resources", "sparkMemory",
                     "podSpec", "spec"});
    (void)part["count"].items();
  }
}

}  // namespace

std::vector<std::string> unread_topology_rules(const json& holder) {
  std::vector<std::string> sentences;
  for (const auto& annotation : value_at(holder, ".metadata.annotations").items()) {
    const std::string& key = annotation.key();
    if (key.ends_with("/exclusive-topology") || key.ends_with("-required-topology"))
      sentences.push_back(fmt::format("the annotation {} is not read", key));
  }
  return sentences;
}

WorkloadKinds::WorkloadKinds() { add(kBuiltInKinds, "workload_kinds.yaml"); }

void WorkloadKinds::add(std::string_view text, const std::string& name) {
  const Settings table = parse_settings(text, name);
  table.allow_only({"workloads", "withoutPods"});
  for (const Settings& entry : table["workloads"].items()) {
    check_entry(entry);
    entries_[entry["kind"].text()] = json::parse(settings_to_json(entry));
  }
  for (std::string& kind : table["withoutPods"].texts()) {
    entries_.erase(kind);
    without_pods_.insert(std::move(kind));
  }
}

bool WorkloadKinds::makes_no_pods(const std::string& kind) const {
  return without_pods_.contains(kind) || without_pods_.contains(kind.substr(kind.find('.') + 1));
}

Expansion WorkloadKinds::expand(const std::string& kind, json object, const FindObject& find) try {
  return Expander(entries_.at(kind), std::move(object), bytes_made_).run(find);
} catch (const json::exception& error) {
  throw InputError(fmt::format("it does not have the form of its kind: {}", error.what()));
}

}  // namespace berth::simulation
