#include "kube/client/list_stream.h"

#include "kube/client/server_json.h"

namespace berth {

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
void ListStream::add(std::string_view bytes, OnItems on_items) {
  if (rest_.append(bytes).size() < parse_at_) return;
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

Field ListStream::finish() { return Field(parse_server_json(parser_, head_ + rest_)); }

}  // namespace berth
