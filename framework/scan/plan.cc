#include "framework/scan/plan.h"

#include <algorithm>
#include <bit>

#include "framework/model/cache_key.h"
#include "framework/plugin/rank.h"

namespace berth {
namespace {

std::string key_of(const Query& query) {
  std::string key = CacheKey::of(query.room, query.reject_by, query.group_by, query.score_by);
  for (const KernelCall& call : query.kernels) {
    const std::string_view parameters(reinterpret_cast<const char*>(call.parameters.data()),
                                      call.parameters.size() * sizeof(double));
    key += CacheKey::of(call.kernel, call.resources, parameters, call.weight);
  }
  return key;
}

// Gives distinct raw scores distinct column values.
class ScoreCodes {
 public:
  std::int32_t operator()(std::int64_t score) {
    if (score >= -kDirect && score <= kDirect) return static_cast<std::int32_t>(score);
    return large_.try_emplace(score, kDirect + 1 + large_.size()).first->second;
  }

 private:
  static constexpr std::int32_t kDirect = 1 << 30;
  absl::flat_hash_map<std::int64_t, std::int32_t> large_;
};

// Gives distinct refusals distinct column values, and success 0.
class RefusalCodes {
 public:
  std::int32_t operator()(const Status& status, NodeId node) {
    if (status.ok()) return 0;
    const auto known = std::ranges::find_if(seen_, [&](const Status& each) {
      return each.code() == status.code() && each.retry_at() == status.retry_at() &&
             (each.reasons().data() == status.reasons().data() || std::ranges::equal(each.reasons(), status.reasons()));
    });
    if (known != seen_.end()) return static_cast<std::int32_t>(1 + (known - seen_.begin()));
    // A plugin may word a refusal anew for each node. Such a node gets a value of its own.
    if (seen_.size() == kMostRefusals) return static_cast<std::int32_t>(1 + kMostRefusals + node);
    seen_.push_back(status);
    return static_cast<std::int32_t>(seen_.size());
  }

 private:
  static constexpr std::size_t kMostRefusals = 16;
  std::vector<Status> seen_;
};

}  // namespace

class PlanCache::Builder final : public Planner {
 public:
  Builder(PlanCache& cache, const Profile& profile, const PodPtr& pod) : cache_(cache), profile_(profile), pod_(pod) {}

  void plan_filters() {
    for (const auto& each : profile_.points().filter) {
      filter_ = each.plugin;
      bit_ = each.bit;
      each->plan_filter(*pod_, *this);
      note_sources(*each.plugin);
    }
    filter_ = nullptr;
    search_.filter_groupings = search_.group_by.size();
    plan.untold_filters &= ~telling_filters_;
    plan.room_filters &= ~(column_filters_ | plan.grouped_filters | plan.unplanned_filters);
    unsigned place = 0;
    pod_->requests().for_each([&](std::string_view name, std::int64_t /*amount*/) {
      const bool checked = std::ranges::any_of(query_.room, [&](const auto& room) { return room.first == name; });
      if (!checked && place < 64) plan.checks.unchecked_requests |= std::uint64_t{1} << place;
      ++place;
    });
  }

  void plan_scores() {
    for (const auto& each : profile_.points().score) {
      scorer_ = each.plugin;
      bit_ = each.bit;
      weight_ = each.weight;
      each->plan_score(*pod_, *this);
      note_sources(*each.plugin);
    }
  }

  [[nodiscard]] const NamedAmounts& room() const { return query_.room; }

  void make_search() {
    if (unplanned_score_ || highest_score_ > kMaxRankScore) return;
    plan.search = cache_.searches_.get(key_of(query_), [&] {
      search_.query = std::make_shared<const Query>(std::move(query_));
      return std::make_shared<Search>(std::move(search_));
    });
  }

  void group_by(std::string key, const MakeColumn& make) override { add_grouping(column('g', key, make)); }

  void require_room(std::string_view resource, std::int64_t amount) override {
    plan.untold_filters |= bit_;
    plan.room_filters |= bit_;
    query_.room.emplace_back(resource, amount);
  }

  void reject_by(std::string key, const MakeColumn& make) override {
    plan.untold_filters |= bit_;
    add_rejection(column('r', key, make));
  }

  void score_by(std::string key, const MakeColumn& make) override {
    highest_score_ += kMaxNodeScore * weight_;
    query_.score_by.emplace_back(search_.score_by.emplace_back(column('s', key, make))->id, weight_);
  }

  void score_by(KernelCall call) override {
    const auto kernel = std::ranges::find(cache_.kernels_, call.kernel, &Kernel::name);
    BERTH_CHECK(kernel != cache_.kernels_.end() && kernel->accepts(call));
    highest_score_ += kMaxNodeScore * weight_;
    call.weight = weight_;
    search_.kernels.push_back(kernel->by_instruction_set[static_cast<std::size_t>(InstructionSet::kBaseline)]);
    query_.kernels.push_back(std::move(call));
  }

  void node_by_node(std::optional<std::string> key) override {
    const Reads reads = filter_ != nullptr ? filter_->reads() : scorer_->reads();
    if (reads > Reads::kNodeAndPods) return give_up();
    // The column keeps the pod alive, so no other shape can get this address while the key is in use.
    std::string name = key ? "k" + *key : CacheKey::of('s', reinterpret_cast<std::uintptr_t>(pod_->shape.get()));
    const Journal* journal = reads == Reads::kNode ? nullptr : &cache_.cluster_.change_journal();
    if (filter_ != nullptr) {
      add_rejection(column('r', name, [&] { return Column{filter_values(), journal}; }));
    } else {
      group_by(std::move(name), [&] { return Column{score_values(), journal}; });
    }
  }

  void run_in_shards(std::string key, std::string_view kernel, const std::function<NodeRules()>& make) override {
    ColumnPtr computed = kernel_column(key, kernel, make);
    filter_ != nullptr ? add_rejection(std::move(computed)) : add_grouping(std::move(computed));
  }

  void group_in_shards(std::string key, std::string_view kernel, const std::function<NodeRules()>& make) override {
    add_grouping(kernel_column(key, kernel, make));
  }

  void tells_reasons() override { telling_filters_ |= bit_; }

  void check_on_node(NodeCheck check) override {
    plan.checks.host_ports |= check == NodeCheck::kHostPorts;
    plan.checks.attach_limits |= check == NodeCheck::kAttachLimits;
    if (check != NodeCheck::kAttachLimits) plan.node_checked_filters |= bit_;
  }

  void give_up() override {
    if (filter_ != nullptr) {
      plan.unplanned_filters |= bit_;
    } else {
      unplanned_score_ = true;
    }
  }

  void depends_on(std::initializer_list<const std::uint64_t*> revisions) override {
    sources_declared_ = true;
    for (const std::uint64_t* revision : revisions) {
      if (std::ranges::count(sources.revisions, revision) == 0) sources.revisions.push_back(revision);
    }
  }

  void plan_each_pod() override {
    sources_declared_ = true;
    sources.pod = pod_;
  }

  Plan plan;
  Sources sources;

 private:
  using Values = std::function<std::int32_t(const NodeInfo&)>;

  // A plugin that has not said what its plan depends on may have read any object.
  void note_sources(const Plugin& plugin) {
    if (!std::exchange(sources_declared_, false) && plugin.reads() > Reads::kNodeAndPods) sources.any_object = true;
  }

  [[nodiscard]] std::string name_of(char role, std::string_view key, std::string_view kernel = {}) const {
    return CacheKey::of(reinterpret_cast<std::uintptr_t>(&profile_), bit_, role, filter_ != nullptr, kernel, key);
  }

  ColumnPtr column(char role, const std::string& key, const MakeColumn& make) {
    return cache_.columns_.get(name_of(role, key), [&] {
      return std::make_shared<MirroredColumn>(MirroredColumn{++cache_.last_column_id_, role == 's', make()});
    });
  }

  ColumnPtr kernel_column(const std::string& key, std::string_view kernel, const std::function<NodeRules()>& make) {
    return cache_.columns_.get(name_of('n', key, kernel), [&] {
      const auto found = std::ranges::find(cache_.kernels_, kernel, &Kernel::name);
      BERTH_CHECK(found != cache_.kernels_.end() && found->of_node != nullptr);
      auto call = std::make_shared<const NodeKernelCall>(NodeKernelCall{found->name, make()});
      Column source{
          [call, function = found->of_node](const NodeInfo& node) { return function(call->rules, *node.node); }};
      return std::make_shared<MirroredColumn>(
          MirroredColumn{++cache_.last_column_id_, false, std::move(source), std::move(call)});
    });
  }

  void add_grouping(ColumnPtr grouping) {
    (filter_ != nullptr ? plan.grouped_filters : plan.grouped_scores) |= bit_;
    if (std::ranges::count(search_.group_by, grouping) != 0) return;
    query_.group_by.push_back(grouping->id);
    search_.group_by.push_back(std::move(grouping));
  }

  void add_rejection(ColumnPtr rejection) {
    column_filters_ |= bit_;
    query_.reject_by.push_back(rejection->id);
    search_.reject_by.push_back(std::move(rejection));
  }

  // Fills in the state that the plugin's Filter expects. False if its PreFilter says that the Filter is not to run.
  bool prepare(Plugin* plugin, CycleState& state) const {
    auto* pre_filter = dynamic_cast<PreFilterPlugin*>(plugin);
    return pre_filter == nullptr || pre_filter->pre_filter(state, *pod_).status.ok();
  }

  [[nodiscard]] Values filter_values() const {
    CycleState state;
    if (!prepare(filter_, state)) return [pod = pod_](const NodeInfo& /*node*/) { return 0; };
    return [plugin = filter_, pod = pod_, state, codes = RefusalCodes()](const NodeInfo& node) mutable {
      return codes(plugin->filter(state, *pod, node), node.id);
    };
  }

  [[nodiscard]] Values score_values() const {
    CycleState state;
    prepare(scorer_, state);
    auto* pre_score = dynamic_cast<PreScorePlugin*>(scorer_);
    if (pre_score != nullptr && !pre_score->pre_score(state, *pod_, {}).ok()) {
      return [pod = pod_](const NodeInfo& /*node*/) { return 0; };
    }
    return [plugin = scorer_, pod = pod_, state, codes = ScoreCodes()](const NodeInfo& node) mutable {
      return codes(plugin->score(state, *pod, node));
    };
  }

  PlanCache& cache_;
  const Profile& profile_;
  const PodPtr& pod_;
  Query query_;
  Search search_;
  FilterPlugin* filter_ = nullptr;  // Null once scores are being planned.
  ScorePlugin* scorer_ = nullptr;
  PluginMask bit_ = 0;
  PluginMask telling_filters_ = 0;
  PluginMask column_filters_ = 0;
  std::int32_t weight_ = 1;
  std::int64_t highest_score_ = 0;
  bool unplanned_score_ = false;
  bool sources_declared_ = false;  // By the plugin that is planning.
};

std::uint64_t PlanCache::Sources::version(const Cluster& cluster) const {
  std::uint64_t sum = (any_object || pod ? cluster.epoch() : 0) + (pod ? cluster.change_journal().end() : 0);
  for (const std::uint64_t* revision : revisions) sum += *revision;
  return sum;
}

PlanCache::PlanCache(const Cluster& cluster, std::vector<Kernel> kernels)
    : cluster_(cluster), kernels_(std::move(kernels)) {}

bool PlanCache::is_current(const Entry& entry, const PodPtr& pod) const {
  return entry.shape && (!entry.sources.pod || entry.sources.pod == pod) &&
         entry.version == entry.sources.version(cluster_);
}

template <class ExtentFor>
void PlanCache::make(Entry& entry, const Profile& profile, const PodPtr& pod, ExtentFor&& extent_for) {
  Builder builder(*this, profile, pod);
  builder.plan_filters();
  const Extent extent = extent_for(builder.plan, builder.room());
  if (extent == Extent::kAll) builder.plan_scores();
  if (extent != Extent::kFilters) builder.make_search();
  if (entry.sources.pod && entry.plan.search && entry.plan.search != builder.plan.search)
    displaced_searches_[displaced_count_++ % displaced_searches_.size()] = std::move(entry.plan.search);
  const std::uint64_t version = builder.sources.version(cluster_);
  entry = {pod->shape, std::move(builder.sources), version, extent, std::move(builder.plan)};
}

Plan PlanCache::plan_for(const Profile& profile, const PodPtr& pod, PluginMask skipped, const RoomCeiling& ceiling) {
  Entry& entry = plans_[{&profile, pod->shape.get()}];
  const auto is_usable = [&](const Plan& plan) { return (plan.unplanned_filters & ~skipped) == 0; };
  const bool suffices = entry.extent == Extent::kAll || !is_usable(entry.plan) ||
                        (entry.plan.search && ceiling.rules_out(entry.plan.search->query->room));
  if (suffices && is_current(entry, pod)) return entry.plan;
  make(entry, profile, pod, [&](const Plan& filters, const NamedAmounts& room) {
    return !is_usable(filters) ? Extent::kFilters : ceiling.rules_out(room) ? Extent::kSearchOfFilters : Extent::kAll;
  });
  return entry.plan;
}

const Plan& PlanCache::plan_of_filters(const Profile& profile, const PodPtr& pod) {
  Entry& entry = plans_[{&profile, pod->shape.get()}];
  // The plan keeps its extent, since dropping its search would drop the columns and counts that the next like pod
  // needs.
  if (!is_current(entry, pod))
    make(entry, profile, pod, [kept = entry.extent](const Plan&, const NamedAmounts&) { return kept; });
  return entry.plan;
}

}  // namespace berth
