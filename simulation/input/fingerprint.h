#pragma once

#include <cstdint>

#include "framework/json/field.h"

namespace berth::simulation {

// Tells pod templates apart as a controller would, though one may lack the API server's defaults or be redacted.
struct Fingerprint {
  std::uint64_t whole = 0;
  std::uint64_t without_secrets = 0;
  bool is_redacted = false;

  // `metadata` is that of the object that holds the template.
  static Fingerprint of(const Field& pod_template, const Field& metadata);
  // Of any other part of an object.
  static Fingerprint of(const Field& value);

  [[nodiscard]] bool matches(const Fingerprint& other) const {
    return is_redacted == other.is_redacted ? whole == other.whole : without_secrets == other.without_secrets;
  }
};

}  // namespace berth::simulation
