#include "plugins/node_resources/scored_resources.h"

#include <algorithm>
#include <utility>

#include "plugins/node_resources/kernels.h"

namespace berth {

std::vector<ScoredResource> scored_resources(const Settings& list, bool may_repeat) {
  std::vector<ScoredResource> resources;
  for (const Settings& item : list.items()) {
    item.allow_only({"name", "weight"});
    std::string name = item["name"].text();
    if (name.empty()) item.reject("needs a name");
    if (!may_repeat && std::ranges::count(resources, name, &ScoredResource::name) != 0)
      item.reject("\"" + name + "\" is listed twice");
    resources.push_back({std::move(name), std::max<std::int64_t>(item["weight"].integer(1, 0, 100), 1)});
  }
  if (resources.size() > kMaxScoredResources)
    list.reject("has more than " + std::to_string(kMaxScoredResources) + " resources");
  if (resources.empty()) return {{std::string(kCpu)}, {std::string(kMemory)}};
  return resources;
}

}  // namespace berth
