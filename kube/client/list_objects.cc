#include "kube/client/list_objects.h"

#include <fmt/core.h>

#include <chrono>
#include <stdexcept>

#include "kube/client/reader.h"

namespace berth {

std::vector<std::string> list_objects(const Connection& connection, const std::vector<KindSpec>& kinds,
                                      const std::function<void(const KindSpec&, simdjson::dom::element)>& visit) {
  ApiReader reader(connection);
  simdjson::dom::parser parser;
  std::vector<std::string> forbidden;
  for (const KindSpec& kind : kinds) {
    const bool is_pod = kind.api_version == "v1" && kind.name == "Pod";
    const std::string path =
        object_path(kind.api_version, "", kind.resource) + "?limit=500" +
        (is_pod ? "&fieldSelector=" + url_escape("status.phase!=Succeeded,status.phase!=Failed") : "");
    std::string next;
    do {
      const ApiResponse page = reader.get(path + "&continue=" + url_escape(next), std::chrono::minutes(2));
      if (next.empty() && page.code == 404 && kind.optional) break;
      if (next.empty() && page.code == 403 && (kind.may_be_forbidden || kind.optional)) {
        forbidden.push_back(kind.name);
        break;
      }
      if (!page.status.ok())
        throw std::runtime_error(fmt::format("listing {}: {}", kind.resource, std::string(page.status.message())));
      const Field list(parse_json(parser, page.body));
      list["items"].for_each([&](const Field& item) { visit(kind, item.raw()); });
      next = list["metadata"]["continue"].text();
    } while (!next.empty());
  }
  return forbidden;
}

}  // namespace berth
