#include "kube/files/admission.h"

#include <algorithm>

#include "framework/support/input_error.h"

namespace berth {

void Admission::add_priority_class(const Field& object) {
  const PriorityClass added{object["value"].int32(),
                            object["preemptionPolicy"].choice({"PreemptLowerPriority", "Never"}, 0) == 1};
  priorities_[object["metadata"]["name"].required_text()] = added;
  if (object["globalDefault"].boolean() && (!default_priority_ || added.value < default_priority_->value))
    default_priority_ = added;
}

void Admission::add_storage_class(const StorageClass& storage_class) {
  const std::string* is_default = storage_class.annotations.find("storageclass.kubernetes.io/is-default-class");
  if (is_default != nullptr && *is_default == "true")
    default_storage_class_ = std::max(default_storage_class_, {storage_class.created, storage_class.name});
}

void Admission::admit(const PodDraft& draft) {
  if (!draft.priority_class || (draft.priority_class->empty() && !default_priority_)) return;
  const auto named = priorities_.find(*draft.priority_class);
  if (!draft.priority_class->empty() && named == priorities_.end()) {
    throw InputError("priorityClassName: the files have no PriorityClass \"" + *draft.priority_class +
                     "\"; add the output of `kubectl get priorityclasses -o yaml`");
  }
  const PriorityClass* chosen = draft.priority_class->empty() ? &*default_priority_ : &named->second;
  ShapePtr& admitted = admitted_[{draft.pod->shape, chosen}];
  if (!admitted) {
    PodShape shape = *draft.pod->shape;
    shape.priority = chosen->value;
    shape.never_preempts |= chosen->never_preempts;
    admitted = shapes_.intern(std::move(shape));
  }
  draft.pod->shape = admitted;
}

void Admission::admit(const ClaimDraft& draft) const {
  if (draft.takes_default_class && draft.claim->storage_class.empty())
    draft.claim->storage_class = default_storage_class_.second;
}

}  // namespace berth
