#include "simulation/api/outage_watch.h"

namespace berth::simulation {

void OutageWatch::on_change(ObjectId /*id*/, const Record& before, const Record& after) {
  const Pod* pod = before.pod();
  if (!is_ready(pod) || is_ready(after.pod()) || before.owner == kNoObject || belongs_to_its_node(*pod)) return;
  const ObjectId top = top_workload(store_, before.owner);
  if (index_.ready_pods_of(top) != 0) return;
  // A Job serves nobody, and is harmed only once it may not retry.
  const auto* workload = store_[top].as<Workload>();
  const bool should_serve = workload != nullptr ? workload->type != Workload::Type::kJob && workload->replicas != 0
                                                : pod->shape->controller.kind != "Job";
  if (should_serve) history_.outages.push_back({top, std::get<PodPtr>(before.object)});
}

}  // namespace berth::simulation
