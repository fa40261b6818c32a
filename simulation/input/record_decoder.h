#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "simulation/input/rules.h"

namespace berth::simulation {

// The kinds that a simulation reads: those of the schema, and those that only controllers and admission read.
std::vector<KindSpec> simulated_kinds(const Schema& schema);

// Turns API objects into records. Not thread-safe.
class RecordDecoder {
 public:
  // `now` is the creation time of objects that state none.
  RecordDecoder(Schema schema, Time now);
  RecordDecoder(const RecordDecoder&) = delete;
  RecordDecoder& operator=(const RecordDecoder&) = delete;

  // Each is null for a kind that is not read.
  [[nodiscard]] const KindSpec* find_kind(std::string_view api_version, std::string_view name) const;
  [[nodiscard]] const KindSpec* find_resource(std::string_view api_version, std::string_view resource) const;
  [[nodiscard]] std::span<const KindSpec> kinds() const { return kinds_; }

  // Throws InputError. The record is not shared yet, so the caller may still change it. A pod that lacks a UID or a
  // priority is a draft. With `warn`, as much as can be read is kept of a faulty pod that is bound or was stored.
  Record decode(const KindSpec& kind, const Field& object, const Field::Warn& warn = nullptr);
  // For a part of an Expansion. Throws InputError.
  Record decode_part(std::string_view as, const Field& object);

  [[nodiscard]] const Schema& schema() const { return schema_; }
  ShapeTable& shapes() { return decoder_.shapes(); }

 private:
  Record decode_pod_record(const Field& object, const Field::Warn& warn);
  Ptr<Details> decode_other_details(const KindSpec& kind, const Field& object);

  Schema schema_;
  Time now_;
  std::vector<KindSpec> kinds_;
  ObjectDecoder decoder_;
  PodFactsTable facts_;
};

// The metadata of an object that is not shared yet.
inline Meta& unshared_meta(const Object& object) { return const_cast<Meta&>(std::get<AnyObject>(object).meta()); }

}  // namespace berth::simulation
