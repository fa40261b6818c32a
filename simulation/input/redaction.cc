#include "simulation/input/redaction.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "framework/json/json_text.h"

namespace berth::simulation {
namespace {

bool is_kubernetes_annotation(std::string_view key) {
  const std::string_view domain = key.substr(0, key.find('/'));
  return std::ranges::any_of(
      std::array<std::string_view, 4>{".kubernetes.io", ".k8s.io", ".x-k8s.io", ".berth.scheduling"},
      [&](std::string_view known) { return domain.ends_with(known) || domain == known.substr(1); });
}

void append_key(std::string_view key, std::string& out) {
  if (out.back() != '{') out += ',';
  append_json_string(out, key);
  out += ':';
}

}  // namespace

bool may_hold_secret(std::string_view parent, std::string_view key) {
  // The change cause may be a whole kubectl command line.
  if (parent == "annotations")
    return key == kLastAppliedAnnotation || key == "kubernetes.io/change-cause" || !is_kubernetes_annotation(key);
  // The keys of these maps are the user's own.
  if (parent == "labels" || parent == "matchLabels" || parent == "nodeSelector" || parent == "selector" ||
      parent == "attributes" || parent == "capacity" || parent == "counters")
    return false;
  if (key == "value") return parent == "env" || parent == "httpHeaders";
  if (key == "path") return parent == "httpGet";
  if (key == "message") return parent == "terminated" || parent == "waiting";
  return key == "command" || key == "args" || key == "managedFields" || key == "parameters" || key == "options" ||
         key == "mountOptions" || key == "volumeAttributes" || key == "attachmentMetadata" || key == "gitRepo" ||
         key == "gmsaCredentialSpec";
}

bool Redactor::keeps(std::string_view parent, std::string_view key) const {
  const auto is_prefix = [&](const std::string& prefix) { return key.starts_with(prefix); };
  return !may_hold_secret(parent, key) || (parent == "annotations" && key != kLastAppliedAnnotation &&
                                           std::ranges::any_of(kept_annotations_, is_prefix));
}

void Redactor::append(simdjson::dom::element value, std::string_view name, std::string& out) {
  if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
    append_members(members, name, out += '{');
    out += '}';
  } else if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
    out += '[';
    for (const simdjson::dom::element item : items) append(item, name, out.back() == '[' ? out : out += ',');
    out += ']';
  } else if (std::string_view text; value.get(text) == simdjson::SUCCESS) {
    append_json_string(out, text);
  } else {
    out += simdjson::minify(value);
  }
}

void Redactor::append_members(simdjson::dom::object members, std::string_view name, std::string& out) {
  for (const auto [key, value] : members) {
    if (!keeps(name, key)) continue;
    append_key(key, out);
    append(value, key, out);
  }
}

// `--apply` needs the last applied configuration to know which fields to remove, so it stays, redacted too.
void Redactor::append_metadata(simdjson::dom::object metadata, bool has_template, std::string& out) {
  out += '{';
  for (const auto [key, value] : metadata) {
    if (key == "annotations" || !keeps("metadata", key)) continue;
    append_key(key, out);
    append(value, key, out);
  }
  append_key("annotations", out);
  out += '{';
  if (simdjson::dom::object annotations; metadata["annotations"].get(annotations) == simdjson::SUCCESS) {
    append_members(annotations, "annotations", out);
    simdjson::dom::parser parser;
    simdjson::dom::element applied;
    if (std::string_view text; annotations[kLastAppliedAnnotation].get(text) == simdjson::SUCCESS &&
                               parser.parse(text.data(), text.size()).get(applied) == simdjson::SUCCESS &&
                               applied.is_object()) {
      std::string redacted;
      append(applied, "", redacted);
      append_key(kLastAppliedAnnotation, out);
      append_json_string(out, redacted);
    }
  }
  if (has_template && !metadata["annotations"][kRedactedAnnotation].is_string()) {
    append_key(kRedactedAnnotation, out);
    out += R"("true")";
  }
  out += "}}";
}

std::string Redactor::redact(simdjson::dom::element object, std::string_view api_version, std::string_view kind) {
  std::string out = fmt::format(R"({{"apiVersion":{},"kind":{})", json_string(api_version), json_string(kind));
  const bool has_template = object.at_pointer("/spec/template").is_object() || kind == "ControllerRevision";
  Field(object).for_each_member([&](std::string_view key, const Field& value) {
    if (key == "apiVersion" || key == "kind" || !keeps("", key)) return;
    append_key(key, out);
    simdjson::dom::object metadata;
    if (key != "metadata" || value.raw().get(metadata) != simdjson::SUCCESS) return append(value.raw(), key, out);
    append_metadata(metadata, has_template, out);
  });
  return out += '}';
}

}  // namespace berth::simulation
