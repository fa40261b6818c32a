#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>
#include <vector>

#include "framework/json/field.h"

namespace berth::simulation {

// Marks a workload or revision whose pod template has been redacted, and holds the template's digest.
inline constexpr std::string_view kRedactedAnnotation = "berth.scheduling/redacted";
inline constexpr std::string_view kLastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration";

// Whether the member `key` of the map or list called `parent` may hold a secret. None of them bears on placement.
bool may_hold_secret(std::string_view parent, std::string_view key);

// Writes objects without the members that may hold secrets.
class Redactor {
 public:
  // Annotations that start with one of `kept_annotations` stay, beside those that Berth reads.
  explicit Redactor(std::vector<std::string> kept_annotations) : kept_annotations_(std::move(kept_annotations)) {}

  // One line of JSON. The items of a list do not state their kind, so it is given here.
  [[nodiscard]] std::string redact(simdjson::dom::element object, std::string_view api_version, std::string_view kind);

 private:
  [[nodiscard]] nlohmann::json copy_of(simdjson::dom::element value, std::string_view name) const;
  [[nodiscard]] bool keeps(std::string_view parent, std::string_view key) const;

  std::vector<std::string> kept_annotations_;
  simdjson::dom::parser parser_;
};

}  // namespace berth::simulation
