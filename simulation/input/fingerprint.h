#pragma once

#include <cstdint>
#include <string>

#include "framework/json/field.h"

namespace berth::simulation {

// Tells pod templates apart as a controller would, though one may lack the API server's defaults or be redacted.
struct Fingerprint {
  std::uint64_t whole = 0;
  std::uint64_t without_secrets = 0;
  bool is_redacted = false;
  std::string stored_digest;  // Of a redacted template: digest() as it was before. Empty in dumps of Berth 0.1.

  // `metadata` is that of the object that holds the template.
  static Fingerprint of(const Field& pod_template, const Field& metadata);
  // Of any other part of an object.
  static Fingerprint of(const Field& value);

  // Sixteen bits of `whole`: enough to notice an edit, and too few to single out a secret.
  [[nodiscard]] std::string digest() const;
  [[nodiscard]] bool matches(const Fingerprint& other) const;
};

}  // namespace berth::simulation
