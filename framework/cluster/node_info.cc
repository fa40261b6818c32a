#include "framework/cluster/node_info.h"

#include <algorithm>

#include "framework/support/check.h"

namespace berth {

void NodeInfo::add(const Pod& pod) {
  pods.push_back(&pod);
  requested += pod.requests();
  padded += pod.shape->demand.padded_when_placed;
}

void NodeInfo::remove(const Pod& pod) {
  const auto place = std::find(pods.rbegin(), pods.rend(), &pod);
  BERTH_CHECK(place != pods.rend());
  *place = pods.back();
  pods.pop_back();
  requested -= pod.requests();
  padded -= pod.shape->demand.padded_when_placed;
}

}  // namespace berth
