#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "simulation/api/api_server.h"

namespace berth::simulation {

// Creates pods from a workload's template during one pass of its controller, and records those that are refused.
class PodCreator {
 public:
  // Forgets the workload's earlier refusals. `api` and `pod_template` must outlive it.
  PodCreator(ApiServer& api, ObjectId workload, const PodTemplate& pod_template, bool may_preempt);

  // `tailor` may be null, in which case the pods share one shape. False if the pod is refused.
  bool create(std::string name, const std::function<void(PodShape&)>& tailor = nullptr);
  // Records that more pods are refused, for `reason` or else as the last one was.
  void refuse(std::int64_t pods, const std::string& reason = "");

 private:
  void admit();

  ApiServer& api_;
  ObjectId id_;
  Ptr<Workload> workload_;
  const PodTemplate& template_;
  bool may_preempt_;
  Admission::Admitted admitted_;  // Its shape is null until the first pod is created.
};

bool covers(const Resources& has, const Resources& needs);
// What admission makes of the template, or its own shape if admission cannot tell.
ShapePtr admitted_shape(ApiServer& api, const PodTemplate& pattern);
// The revision that a pod of a StatefulSet or DaemonSet names. Null if the input lacks it.
const ControllerRevision* revision_of(const Store& store, const Workload& workload, const Pod& pod);
// Whether a pod of the input may have been made from the workload's present template. It is a judgement by what bears
// on placement, for when neither a ReplicaSet nor a ControllerRevision says so. A larger pod is listed as unmodelled.
bool resembles_template(ApiServer& api, const Workload& workload, const Pod& pod);
// Whether a pod of a StatefulSet or DaemonSet has the present template.
bool is_up_to_date(ApiServer& api, const Workload& workload, const Pod& pod);
// Sets a label that the shape has, also where matchLabelKeys has merged its old value into a selector.
void replace_label(PodShape& shape, std::string_view key, const std::string& value);

}  // namespace berth::simulation
