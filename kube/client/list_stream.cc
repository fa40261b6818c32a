#include "kube/client/list_stream.h"

#include <protozero/pbf_reader.hpp>

#include "framework/support/input_error.h"
#include "kube/client/server_json.h"
#include "kube/manifest/wire_types.h"

namespace berth {

void ListStream::add(std::string_view bytes, OnItems on_items) try {
  rest_.append(bytes);
  if (wire_bytes_left_ || (wire_type_ != nullptr && rest_.starts_with(kEnvelopeStart))) return add_protobuf(on_items);
  if (rest_.size() >= parse_at_) add_json(on_items);
} catch (const protozero::exception& error) {
  throw InputError(std::string("invalid protobuf: ") + error.what());
}

// False until the length of the contents has come.
bool ListStream::enter_envelope() try {
  protozero::pbf_reader envelope(rest_.data() + kEnvelopeStart.size(), rest_.size() - kEnvelopeStart.size());
  if (!envelope.next(kEnvelopeContents, protozero::pbf_wire_type::length_delimited)) return false;
  const char* contents = envelope.data().data();
  wire_bytes_left_ = protozero::decode_varint(&contents, rest_.data() + rest_.size());
  rest_.erase(0, contents - rest_.data());
  return true;
} catch (const protozero::end_of_buffer_exception&) {
  return false;
}

// Any run of a message's whole members is a message too.
void ListStream::add_protobuf(OnItems on_items) {
  if (!wire_bytes_left_ && !enter_envelope()) return;
  const std::string_view arrived = std::string_view(rest_).substr(0, *wire_bytes_left_);
  if (arrived.size() < std::min(*wire_bytes_left_, run_bytes_)) return;
  const std::uint32_t items = wire_type_->find("items")->number;
  std::size_t whole = 0;
  try {
    for (protozero::pbf_reader list(arrived.data(), arrived.size()); list.next();) {
      const bool is_item = list.tag() == items;
      list.skip();
      const std::size_t end = arrived.size() - list.length();
      if (!is_item) head_ += arrived.substr(whole, end - whole);
      whole = end;
    }
  } catch (const protozero::end_of_buffer_exception&) {
    // The rest of this member is still to come.
  }
  on_items(Field(arrived.substr(0, whole), *wire_type_)["items"]);
  rest_.erase(0, whole);
  *wire_bytes_left_ -= whole;
}

bool ListStream::take_head() {
  constexpr std::string_view kItems = R"("items":[{)";
  const std::size_t items = rest_.find(kItems);
  const std::size_t bracket = items + kItems.find('[');
  const std::size_t first_colon = items != std::string::npos ? rest_.find(':', bracket) : items;
  if (first_colon == std::string::npos) return false;
  head_ = rest_.substr(0, bracket);
  between_items_ = "}," + rest_.substr(bracket + 1, first_colon - bracket);
  rest_.erase(0, bracket);
  return true;
}

// A run ends at the last place that looks like the end of an item. If that is inside an item, the run is not valid
// JSON, so a wrong guess costs only time. Nor is a run that needs mending, which is therefore left to finish().
void ListStream::add_json(OnItems on_items) {
  parse_at_ = 2 * rest_.size();
  if (head_.empty() && !take_head()) return;
  const std::size_t last_brace = rest_.rfind(between_items_);
  if (last_brace == std::string::npos) return;
  const std::size_t comma = last_brace + 1;
  rest_[comma] = ']';
  simdjson::dom::element items;
  if (parser_.parse(rest_.data(), comma + 1).get(items) != simdjson::SUCCESS) {
    rest_[comma] = ',';
    return;
  }
  rest_.erase(1, comma);
  parse_at_ = run_bytes_;
  on_items(Field(items));
}

Field ListStream::finish() {
  if (!wire_bytes_left_) return Field(parse_server_json(parser_, head_ + rest_));
  if (*wire_bytes_left_ != 0) throw InputError("the list is cut short");
  return {head_, *wire_type_};
}

}  // namespace berth
