#include <absl/container/inlined_vector.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "framework/model/cache_key.h"
#include "framework/plugin/planner.h"
#include "framework/policy/deletion_cost.h"
#include "framework/policy/policy_holds.h"
#include "framework/policy/policy_index.h"
#include "framework/policy/unit_standing.h"
#include "framework/support/recent_cache.h"
#include "plugins/entries.h"
#include "plugins/normalize.h"
#include "plugins/resource_policy/policy_decoder.h"

namespace berth {
namespace {

constexpr std::int64_t kScorePerPriority = 20;

class ResourcePolicyPlugin final : public PreFilterPlugin,
                                   public FilterPlugin,
                                   public TierPlugin,
                                   public PreScorePlugin,
                                   public ScorePlugin,
                                   public ReservePlugin {
 public:
  explicit ResourcePolicyPlugin(const PluginContext& context)
      : cluster_(context.handle.cluster()),
        index_(context.handle.cluster().index<PolicyIndex>()),
        strict_(context.args["order"].choice({"Strict", "Weighted"}, 0) == 0) {
    context.args.allow_only({"order"});
    wake_on<ResourcePolicy>([](const Pod& /*pod*/, const ResourcePolicy* before, const ResourcePolicy* after) {
      return before == nullptr || after == nullptr || before->spec != after->spec;
    });
  }

  [[nodiscard]] Reads reads() const override { return Reads::kCluster; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kPodEvents | kNodeAdded | kNodeRemoved | kNodeLabelsChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    if (!event.is(kPodEvents)) return true;
    return std::ranges::any_of(index_.books_selecting(*pod.shape), [&](const PolicyBook* book) {
      const auto selects = [&](const Pod* other) { return other != nullptr && book->selects(*other->shape); };
      // One more pod helps only by filling a unit that others wait for.
      return selects(event.old_value<Pod>()) || (selects(event.new_value<Pod>()) && makes_pods_wait(book->spec()));
    });
  }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    const PolicyIndex::Books books = index_.books_selecting(*pod.shape);
    if (books.empty()) return Status::skip();
    if (books.size() > 1) {
      return Status::unresolvable("the pod is selected by more than one ResourcePolicy: " +
                                  absl::StrJoin(books, ", ", [](std::string* out, const PolicyBook* book) {
                                    out->append(book->policy()->name);
                                  }));
    }
    // A wait that ends with the pod's age is its own.
    state.is_pod_specific |=
        state.put(Verdicts{{cluster_, *books.front(), pod, state.now}}).standing.waits_until() != kNever;
    return Status::success();
  }

  // Nominees are counted already, wherever they are.
  void add_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) override {
    if (cluster_.find_nominee(other.uid) == nullptr) state.get<Verdicts>().adjust(other, node.id, 1);
  }
  void remove_pod(CycleState& state, const Pod& /*pod*/, const Pod& other, const NodeInfo& node) override {
    state.get<Verdicts>().adjust(other, node.id, -1);
  }

  Status filter(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const auto& [standing, by_unit] = state.get<Verdicts>();
    const UnitId unit = standing.book().unit_of(node.id);
    by_unit.resize(standing.book().outside() + 1);
    if (!by_unit[unit]) by_unit[unit] = judge(standing, unit);
    return *by_unit[unit];
  }

  // The caps are checked again through the pod's holds.
  [[nodiscard]] bool still_allows(const Pod& pod, const NodeInfo& /*node*/) const override {
    return index_.books_selecting(*pod.shape).size() <= 1;
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    const PolicyIndex::Books books = index_.books_selecting(*pod.shape);
    if (books.size() != 1) return;
    const PolicyBook* book = books.front();
    // The column may outlive the book, so it has one of its own.
    planner.group_by(CacheKey::of(book->serial()), [&] {
      return Column{[units = PolicyBook(book->policy(), 0)](const NodeInfo& node) {
        return std::int32_t{units.select_unit(node.labels())};
      }};
    });
  }

  [[nodiscard]] std::int64_t tier(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) const override {
    const PolicyBook& book = state.get<Verdicts>().standing.book();
    return strict_ ? book.band_of(book.unit_of(node.id)) : 0;
  }

  Status pre_score(CycleState& state, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/) override {
    return strict_ || state.find<Verdicts>() == nullptr ? Status::skip() : Status::success();
  }

  std::int64_t score(const CycleState& state, const Pod& /*pod*/, const NodeInfo& node) override {
    const PolicyBook& book = state.get<Verdicts>().standing.book();
    const UnitId unit = book.unit_of(node.id);
    return unit == book.outside() ? 0 : book.spec().units[unit].priority * kScorePerPriority;
  }

  Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                   std::span<std::int64_t> scores) override {
    scale_to_highest(scores, false);
    return Status::success();
  }

  void plan_score(const Pod& pod, Planner& planner) override {
    if (!strict_) plan_filter(pod, planner);
  }

  // The count itself follows the reservation in the Cluster, so there is nothing to take or give back here.
  Status reserve(CycleState& state, const Pod& pod, const NodeInfo& /*node*/) override {
    auto* verdicts = state.find<Verdicts>();
    if (verdicts == nullptr) return Status::success();
    verdicts->by_unit.clear();
    PolicyBook& book = *index_.books_selecting(*pod.shape).front();
    state.binding_annotations.reserve(3);
    state.binding_annotations.set(kPlacedUnderAnnotation, book.policy()->uid);
    if (!has_foreign_cost(pod)) write_cost(book.promise_cost(pod), state.binding_annotations);
    return Status::success();
  }

  void unreserve(CycleState& state, const Pod& /*pod*/, const std::string& /*node_name*/) override {
    for (const std::string_view key : {kPlacedUnderAnnotation, kDeletionCostAnnotation, kCostMarkAnnotation})
      state.binding_annotations.erase(key);
  }

 private:
  static constexpr EventMask kPodEvents =
      kPodPlaced | kPodRemoved | kPodLabelsChanged | kPodRequestsChanged | kPodTerminating;

  struct Verdicts {
    UnitStanding standing;
    mutable absl::InlinedVector<std::optional<Status>, 4> by_unit;

    void adjust(const Pod& other, NodeId node, int sign) {
      standing.adjust(other, node, sign);
      by_unit.clear();
    }
  };

  Status judge(const UnitStanding& standing, UnitId unit) {
    if (standing.allows(unit)) return Status::success();
    const PolicyBook& book = standing.book();
    const bool waits = standing.has_room(unit);
    const UnitUse cited = standing.use_of(waits ? standing.awaited() : unit);
    const Time until = waits ? standing.waits_until() : kNever;
    Status& refusal = refusals_[CacheKey::of(book.serial(), unit, waits, standing.awaited(), cited.pods, cited.requests,
                                             until.time_since_epoch().count())];
    if (!refusal.ok()) return refusal;
    // Evicting pods of the same group can bring a unit under its cap.
    const auto code = waits || unit == book.outside() ? Status::Code::kUnresolvable : Status::Code::kUnschedulable;
    return refusal = Status(code, {"node(s) " + standing.objection_to(unit)}, until);
  }

  static bool makes_pods_wait(const PolicySpec& spec) {
    return spec.force_max_num ||
           std::ranges::any_of(spec.units, [](const PolicyUnit& unit) { return unit.fallback_after.has_value(); });
  }

  const Cluster& cluster_;
  const PolicyIndex& index_;
  bool strict_;
  RecentCache<std::string, Status> refusals_{256};
};

}  // namespace

void add_resource_policy(Registry& registry) {
  Registry::Entry entry = default_entry<ResourcePolicyPlugin>("ResourcePolicy");
  entry.aliases = {"resourcepolicy"};
  registry.add(std::move(entry));
  registry.add_kind<ResourcePolicy>({"ResourcePolicy"},
                                    {.api_version = std::string(kPolicyApiVersion),
                                     .name = "ResourcePolicy",
                                     .resource = "resourcepolicies",
                                     .namespaced = true,
                                     .optional = true,
                                     .keeps_unreadable = false,
                                     .event_name = "ResourcePolicyChange"},
                                    decode_policy);
  registry.add_rights("ResourcePolicy", {"scheduling.sigs.x-k8s.io", "resourcepolicies/status", {"patch"}});
  registry.add_holds("ResourcePolicy", [](Handle& handle) { return std::make_unique<PolicyHolds>(handle.cluster()); });
}

}  // namespace berth
