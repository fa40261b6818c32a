#include <nlohmann/json.hpp>
#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <chrono>
#include <optional>

#include "framework/json/field.h"
#include "framework/support/check.h"
#include "framework/support/input_error.h"

// The part of Field that reads protobuf. Nothing is parsed ahead: a look-up steps over the other members by their
// length.
namespace berth {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Takes the next value with this number off the front of `message`, and all that comes before it.
template <class Get>
auto take_value(std::string_view& message, std::uint32_t number, pbf_wire_type type, Get get)
    -> std::optional<decltype(get(std::declval<pbf_reader&>()))> try {
  pbf_reader reader(message.data(), message.size());
  if (!reader.next(number, type)) return std::nullopt;
  const auto value = get(reader);
  message.remove_prefix(message.size() - reader.length());
  return value;
} catch (const protozero::exception& error) {
  throw InputError(std::string("invalid protobuf: ") + error.what());
}

std::optional<std::string_view> take_bytes(std::string_view& message, std::uint32_t number) {
  return take_value(message, number, pbf_wire_type::length_delimited, [](pbf_reader& reader) {
    const protozero::data_view bytes = reader.get_view();
    return std::string_view(bytes.data(), bytes.size());
  });
}

std::optional<std::int64_t> number_in(std::string_view message, std::uint32_t number) {
  return take_value(message, number, pbf_wire_type::varint, [](pbf_reader& reader) { return reader.get_int64(); });
}

// Times have seconds in member 1, quantities have their text there, and the entries of maps have a key and a value.
constexpr std::uint32_t kContents = 1;
constexpr std::uint32_t kEntryKey = 1;
constexpr std::uint32_t kEntryValue = 2;

nlohmann::ordered_json json_of(const Field& field, const WireMember& member, bool is_collection) {
  if (is_collection && member.form == WireMember::Form::kList) {
    nlohmann::ordered_json list;
    field.for_each([&](const Field& item) { list.push_back(json_of(item, member, false)); });
    return list;
  }
  if (!is_collection && member.type == WireMember::Type::kText) return field.text();
  if (member.type == WireMember::Type::kNumber) return field.int64();
  if (member.type == WireMember::Type::kTime) return format_time(field.time({}));
  nlohmann::ordered_json object = nlohmann::ordered_json::object();
  if (is_collection) {
    field.for_each_member(
        [&](std::string_view key, const Field& value) { object[valid_utf8(key)] = json_of(value, member, false); });
    return object;
  }
  for (const WireMember& each : member.members) {
    if (const Field value = field[each.name]; value.present())
      object[std::string(each.name)] = json_of(value, each, each.form != WireMember::Form::kOne);
  }
  return object;
}

}  // namespace

std::string_view wire_bytes(std::string_view message, std::uint32_t number) {
  return take_bytes(message, number).value_or("");
}

std::string valid_utf8(std::string_view text) {
  if (simdjson::validate_utf8(text.data(), text.size())) return std::string(text);
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
}

Field Field::wire_value(std::string_view bytes, std::string_view key, std::size_t index) const {
  Field value(*this, key);
  value.present_ = true;
  value.index_ = index;
  value.wire_ = {wire_.member,
                 wire_.member->type == WireMember::Type::kQuantity ? wire_bytes(bytes, kContents) : bytes};
  return value;
}

// Go writes zero values that its JSON leaves out, so those count as absent. A false cannot be told from its absence,
// except by present(), which is how an optional one is read.
Field Field::wire_member(std::string_view key) const {
  if (wire_.is_collection) return wire_entry(key);
  const WireMember* member = wire_.member->find(key);
  BERTH_CHECK(member != nullptr);  // A decoder reads a member that kube/manifest/wire_types.cc lacks.
  Field found(*this, key);
  found.wire_ = {.member = member, .is_collection = member->form != WireMember::Form::kOne};
  if (!present_ || member->number == 0) return found;
  const std::string_view message = member->inside != 0 ? wire_bytes(wire_.bytes, member->inside) : wire_.bytes;
  if (member->type == WireMember::Type::kNumber || member->type == WireMember::Type::kBoolean) {
    const std::optional<std::int64_t> number = number_in(message, member->number);
    found.wire_.number = number.value_or(0);
    found.present_ = member->type == WireMember::Type::kBoolean ? number.has_value() : found.wire_.number != 0;
    return found;
  }
  std::string_view rest = message;
  const std::optional<std::string_view> bytes = take_bytes(rest, member->number);
  if (!bytes) return found;
  found.present_ = found.wire_.is_collection || member->type == WireMember::Type::kMessage || !bytes->empty();
  found.wire_.bytes = found.wire_.is_collection ? message : *bytes;
  return found;
}

Field Field::wire_entry(std::string_view key) const {
  for (std::string_view rest = wire_.bytes; const auto entry = take_bytes(rest, wire_.member->number);) {
    if (wire_bytes(*entry, kEntryKey) == key) return wire_value(wire_bytes(*entry, kEntryValue), key, kNoIndex);
  }
  return {*this, key};
}

void Field::for_each_on_wire(absl::FunctionRef<void(std::string_view, const Field&)> visit) const {
  BERTH_CHECK(wire_.is_collection);
  std::size_t index = 0;
  for (std::string_view rest = wire_.bytes; const auto bytes = take_bytes(rest, wire_.member->number);) {
    if (wire_.member->form == WireMember::Form::kList) {
      visit({}, wire_value(*bytes, {}, index++));
    } else {
      const std::string_view key = wire_bytes(*bytes, kEntryKey);
      visit(key, wire_value(wire_bytes(*bytes, kEntryValue), key, kNoIndex));
    }
  }
}

Time Field::wire_time() const { return time_from_seconds(number_in(wire_.bytes, kContents).value_or(0)); }

std::string Field::wire_json() const { return json_of(*this, *wire_.member, wire_.is_collection).dump(); }

}  // namespace berth
