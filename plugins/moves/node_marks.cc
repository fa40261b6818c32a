#include "plugins/moves/node_marks.h"

#include <nlohmann/json.hpp>

#include <array>
#include <utility>

#include "framework/json/json_text.h"

namespace berth {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kGuardMarks = {
    {{kSafeToEvictAnnotation, "false"}, {kDoNotDisruptAnnotation, "true"}}};

std::optional<AnnotatePod> change_annotations(const PodPtr& pod, const Labels& wanted) {
  AnnotatePod write{pod};
  for (const auto& [key, value] : wanted) {
    if (!carries(pod->annotations, key, value)) write.set.set(key, value);
  }
  for (const auto& [key, value] : pod->annotations) {
    if (!wanted.contains(key)) write.remove.push_back(key);
  }
  return wanted != pod->annotations ? std::optional(std::move(write)) : std::nullopt;
}

}  // namespace

Labels without_guard_marks(const Pod& pod) {
  Labels annotations = pod.annotations;
  const std::string* text = pod.annotations.find(kGuardAnnotation);
  if (text == nullptr) return annotations;
  annotations.erase(kGuardAnnotation);
  const auto replaced = nlohmann::json::parse(*text, nullptr, false);
  for (const auto& [key, mark] : kGuardMarks) {
    const auto former = replaced.find(std::string(key));
    // Someone who has changed the annotation since has the last word.
    if (former == replaced.end() || !carries(annotations, key, mark)) continue;
    former->is_string() ? annotations.set(key, former->get<std::string>()) : annotations.erase(key);
  }
  return annotations;
}

std::optional<AnnotatePod> mark_as_guard(const PodPtr& pod) {
  Labels wanted = without_guard_marks(*pod);
  nlohmann::json replaced;
  for (const auto& [key, mark] : kGuardMarks) {
    if (carries(wanted, key, mark)) continue;
    const std::string* own = wanted.find(key);
    replaced[std::string(key)] = own != nullptr ? nlohmann::json(*own) : nlohmann::json();
    wanted.set(key, mark);
  }
  if (!replaced.empty()) wanted.set(kGuardAnnotation, json_text(replaced));
  return change_annotations(pod, wanted);
}

std::optional<AnnotatePod> unmark_guard(const PodPtr& pod) {
  return change_annotations(pod, without_guard_marks(*pod));
}

}  // namespace berth
