#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/json/field.h"
#include "framework/plugin/schema.h"
#include "kube/client/connection.h"

namespace berth {

// Lists each kind once, a page at a time, and passes on every object's JSON, which is valid during the call. Finished
// pods are left out, and so is an optional kind that the server lacks. Returns the kinds that this account may not
// list and that scheduling can do without. Any other failure throws std::runtime_error. It sends only GETs.
std::vector<std::string> list_objects(const Connection& connection, const std::vector<KindSpec>& kinds,
                                      const std::function<void(const KindSpec&, simdjson::dom::element)>& visit);

}  // namespace berth
