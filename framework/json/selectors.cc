#include "framework/json/selectors.h"

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace berth {
namespace {

void decode_requirements(const Field& list, bool numeric, std::vector<Requirement>& requirements) {
  list.for_each([&](const Field& item) {
    item.expect_only("key operator values");
    const Field name = item["operator"];
    (void)name.required_text();
    const std::size_t op = numeric ? name.choice({"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"}, 0)
                                   : name.choice({"In", "NotIn", "Exists", "DoesNotExist"}, 0);
    Requirement& added = requirements.emplace_back(
        Requirement{item["key"].required_text(), static_cast<Operator>(op), item["values"].texts()});
    if (added.is_well_formed()) return;
    // The API server stores a Gt or Lt whose value is no number.
    const bool stored = added.op >= Operator::kGt && added.values.size() == 1;
    if (item.is_checked() && !stored) item["values"].reject("does not suit operator " + name.text());
    added.op = Operator::kInvalid;
  });
}

}  // namespace

LabelSelector decode_label_selector(const Field& selector) {
  if (!selector.present()) return LabelSelector::nothing();
  selector.allow_only("matchLabels matchExpressions");
  LabelSelector decoded = LabelSelector::equal_to(selector["matchLabels"].labels());
  decode_requirements(selector["matchExpressions"], false, decoded.requirements);
  return decoded;
}

NodeSelectorTerm decode_node_term(const Field& term) {
  term.allow_only("matchExpressions matchFields");
  NodeSelectorTerm decoded;
  decode_requirements(term["matchExpressions"], true, decoded.expressions);
  decode_requirements(term["matchFields"], false, decoded.fields);
  for (const Requirement& field : decoded.fields) {
    if (field.key != "metadata.name" || field.values.size() != 1)
      term["matchFields"].reject("each must compare metadata.name with one value");
  }
  return decoded;
}

std::optional<NodeSelector> decode_node_selector(const Field& selector) {
  if (!selector.present()) return std::nullopt;
  selector.allow_only("nodeSelectorTerms");
  NodeSelector decoded;
  selector["nodeSelectorTerms"].for_each([&](const Field& term) { decoded.terms.push_back(decode_node_term(term)); });
  return decoded;
}

TaintEffect decode_effect(const Field& effect) {
  return effect.view().empty()
             ? TaintEffect::kAny
             : static_cast<TaintEffect>(1 + effect.choice({"NoSchedule", "PreferNoSchedule", "NoExecute"}, 0));
}

Meta decode_meta(const Field& metadata, bool namespaced) {
  metadata.expect_only(
      "name namespace labels annotations uid resourceVersion generation creationTimestamp deletionTimestamp "
      "deletionGracePeriodSeconds generateName ownerReferences finalizers managedFields selfLink");
  const std::string_view ns = metadata["namespace"].view();
  const bool generated = metadata["name"].view().empty() && !metadata["generateName"].view().empty();
  return {!namespaced  ? ""
          : ns.empty() ? "default"
                       : std::string(ns),
          generated ? "" : metadata["name"].required_text(),
          metadata["uid"].text(),
          metadata["resourceVersion"].text(),
          metadata["generation"].int64(),
          metadata["creationTimestamp"].time({}),
          metadata["labels"].labels(),
          metadata["annotations"].labels(),
          metadata["deletionTimestamp"].present()};
}

Toleration decode_toleration(const Field& item) {
  item.expect_only("key operator value effect tolerationSeconds");
  using enum Toleration::Comparison;
  const std::size_t op = item["operator"].choice({"Equal", "Exists", "Gt", "Lt"}, 0);
  return {item["key"].text(), item["value"].text(), op == 1, decode_effect(item["effect"]),
          std::array{kNone, kNone, kGreater, kLess}[op]};
}

ControllerRef decode_controller(const Field& metadata) {
  ControllerRef controller;
  metadata["ownerReferences"].for_each([&](const Field& owner) {
    if (owner["controller"].boolean())
      controller = {owner["apiVersion"].text(), owner["kind"].text(), owner["name"].text(), owner["uid"].text()};
  });
  return controller;
}

}  // namespace berth
