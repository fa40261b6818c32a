#include "plugins/queues/report.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "framework/json/json_text.h"
#include "plugins/gangs/pod_group.h"
#include "plugins/queues/queue_index.h"

namespace berth::queues {
namespace {

using nlohmann::json;

// One queue in one dimension.
struct Line {
  const Dimension* what = nullptr;
  bool matters = false;  // The queue has a guarantee or a limit of it, or asks for more than its share.
  std::int64_t guaranteed = 0;
  std::int64_t limit = kNoLimit;
  std::int64_t share = 0;
  std::int64_t used = 0;
  std::int64_t borrowed = 0;
  std::int64_t waiting = 0;
};

constexpr std::array<std::pair<const char*, std::int64_t Line::*>, 6> kColumns = {{{"guaranteed", &Line::guaranteed},
                                                                                   {"limit", &Line::limit},
                                                                                   {"share", &Line::share},
                                                                                   {"used", &Line::used},
                                                                                   {"borrowed", &Line::borrowed},
                                                                                   {"waiting", &Line::waiting}}};

// Shares of bytes are shown in whole mebibytes.
std::int64_t rounded(const Dimension& what, double share) {
  constexpr std::int64_t kMebibyte = 1 << 20;
  const auto amount = static_cast<std::int64_t>(std::floor(share + 1e-3));
  const bool is_bytes = what.resource == kMemory || what.resource == kEphemeralStorage;
  return is_bytes ? amount / kMebibyte * kMebibyte : amount;
}

bool is_limited_in(const Tree& tree, QueueId id, DimensionId dimension) {
  return id != kRoot && (tree[id].limit[dimension] != kNoLimit || is_limited_in(tree, tree[id].parent, dimension));
}

// Leaves out what the queue neither states nor asks for, and the pools that only other queues have limits of.
std::vector<Line> lines_of(const Books& books, QueueId id) {
  const Tree::Queue& queue = books.tree()[id];
  std::vector<Line> lines;
  for (DimensionId dimension = 0; dimension < books.tree().dimensions().size(); ++dimension) {
    const Dimension& what = books.tree().dimensions()[dimension];
    const Share& share = books.shares().at(id, dimension);
    const Usage::Cell& usage = books.usage().at(id, dimension);
    if (!what.nodes.empty() && !what.is_guaranteed && !is_limited_in(books.tree(), id, dimension)) continue;
    Line line{&what,
              queue.guaranteed[dimension] != 0 || queue.limit[dimension] != kNoLimit ||
                  exceeds(books.demand(id, dimension), share.fair),
              rounded(what, share.guaranteed),
              queue.limit[dimension],
              rounded(what, share.fair),
              usage.used};
    line.borrowed = exceeds(line.used, share.guaranteed) ? line.used - line.guaranteed : 0;
    line.waiting = books.waiting_amount(id, dimension);
    if (line.matters || line.used != 0 || line.waiting != 0) lines.push_back(line);
  }
  return lines;
}

// For people, who would otherwise read of every queue's CPUs and memory.
std::vector<Line> main_lines(std::vector<Line> lines) {
  if (std::ranges::any_of(lines, &Line::matters)) std::erase_if(lines, [](const Line& line) { return !line.matters; });
  return lines;
}

// Each is followed by its descendants.
void list_queues(const Tree& tree, QueueId id, std::vector<QueueId>& ids) {
  if (tree[id].object) ids.push_back(id);
  for (const QueueId child : tree[id].children) list_queues(tree, child, ids);
}

std::string amount_text(const Line& line, std::int64_t Line::*column) {
  return line.*column == kNoLimit ? "" : format_amount(line.what->resource, line.*column);
}

json resources_json(const std::vector<Line>& lines) {
  json resources = json::array();
  for (const Line& line : lines) {
    json& each = resources.emplace_back(json{{"name", line.what->resource}});
    if (!line.what->nodes.empty()) each["pool"] = line.what->pool();
    for (const auto& [name, column] : kColumns) {
      if (line.*column != kNoLimit) each[name] = amount_text(line, column);
    }
  }
  return resources;
}

json problems_json(const std::vector<Problem>& problems) {
  json list = json::array();
  for (const Problem& each : problems) list.push_back({{"reason", each.reason}, {"message", each.message}});
  return list;
}

json queue_json(const Books& books, QueueId id, const std::vector<Problem>& problems) {
  const Tree::Queue& queue = books.tree()[id];
  return {{"name", queue.name},
          {"parent", books.tree()[queue.parent].name},
          {"waitingPods", books.waiting_pods(id)},
          {"resources", resources_json(lines_of(books, id))},
          {"problems", problems_json(problems)}};
}

std::vector<std::string> table_heading() {
  return {"QUEUE", "RESOURCE", "GUARANTEED", "LIMIT", "SHARE", "USED", "BORROWED", "WAITING", "WAITING PODS"};
}

void add_table_rows(const Books& books, QueueId id, std::vector<std::vector<std::string>>& rows) {
  for (const Line& line : main_lines(lines_of(books, id))) {
    std::vector<std::string>& row = rows.emplace_back(std::vector{books.tree()[id].name, line.what->title()});
    for (const auto& [name, column] : kColumns)
      row.push_back(line.*column == kNoLimit ? "-" : amount_text(line, column));
    row.push_back(std::to_string(books.waiting_pods(id)));
  }
}

json berth_status(const Books& books, QueueId id, const std::vector<Problem>& problems, Time since) {
  std::vector<Line> lines = lines_of(books, id);
  json status = {{"waitingPods", books.waiting_pods(id)}, {"resources", resources_json(lines)}};
  lines = main_lines(std::move(lines));
  for (const auto& [name, column] : {kColumns[2], kColumns[3], kColumns[4]}) {
    status[name] = absl::StrJoin(lines, ", ", [column = column](std::string* out, const Line& line) {
      out->append(line.what->describe(line.*column));
    });
  }
  std::set<std::string> reasons;
  for (const Problem& each : problems) reasons.insert(each.reason);
  status["problems"] = absl::StrJoin(reasons, ",");
  const auto add_message = [](std::string* out, const Problem& each) { out->append(each.message); };
  status["conditions"] = json::array({{{"type", "Valid"},
                                       {"status", problems.empty() ? "True" : "False"},
                                       {"reason", problems.empty() ? "Valid" : problems.front().reason},
                                       {"message", absl::StrJoin(problems, "; ", add_message)},
                                       {"lastTransitionTime", format_time(since)}}});
  return status;
}

// For a merge patch, in which null removes what is no longer used.
json used_amounts(const Books& books, QueueId id, Api api) {
  json amounts = json::object();
  for (DimensionId dimension = 0; dimension < books.tree().dimensions().size(); ++dimension) {
    const Dimension& what = books.tree().dimensions()[dimension];
    if (!what.nodes.empty()) continue;
    const std::int64_t used = books.usage().at(id, dimension).used;
    amounts[api == Api::kVolcano ? volcano_name_of(what.resource) : what.resource] =
        used != 0 || what.resource == kCpu || what.resource == kMemory ? json(format_amount(what.resource, used))
                                                                       : json();
  }
  return amounts;
}

// Adds the queues to a simulation's result.
class QueueReport final : public StandIn {
 public:
  explicit QueueReport(SimulatedCluster& cluster) : cluster_(cluster), index_(QueueIndex::of(cluster.handle())) {
    index_.is_simulated = true;
  }

  // A queue's problems depend on the nodes too, so they are known only once the cluster has settled.
  [[nodiscard]] std::vector<ResultSection> result_sections() override {
    if (index_.is_idle()) {
      cluster_.handle().cluster().for_each<gangs::VolcanoGroup>([&](const Ptr<gangs::VolcanoGroup>& group) {
        if (!group->spec.queue.empty() && group->spec.queue != "default")
          cluster_.report_unmodelled("PodGroup/" + group->key(), "spec.queue is not honoured: the input has no queues");
      });
      return {};
    }
    const Books& books = index_.books();
    const std::vector<std::vector<Problem>> problems = problems_of(books);
    ResultSection section{"queues", "", {table_heading()}};
    json queues = json::array();
    std::vector<QueueId> ids;
    list_queues(books.tree(), kRoot, ids);
    for (const QueueId id : ids) {
      const Ptr<QueueObject>& object = books.tree()[id].object;
      queues.push_back(queue_json(books, id, problems[id]));
      add_table_rows(books, id, section.table);
      const std::string title = kind_of(object->api).name + '/' + object->key();
      for (const Problem& each : problems[id]) {
        each.reason == kFieldNotHonoured ? cluster_.report_unmodelled(title, each.message)
                                         : cluster_.report_notice(title, each.message);
      }
    }
    section.json = json_text(queues);
    return {std::move(section)};
  }

 private:
  SimulatedCluster& cluster_;
  QueueIndex& index_;
};

}  // namespace

std::vector<std::vector<Problem>> problems_of(const Books& books) {
  const Tree& tree = books.tree();
  std::vector<std::vector<Problem>> problems(tree.size());
  for (QueueId id = 0; id < tree.size(); ++id) problems[id] = tree[id].problems;
  for (auto& [id, problem] : books.membership().conflicts()) problems[id].push_back(std::move(problem));
  for (const QueueId id : tree[kRoot].children) {
    for (DimensionId dimension = 0; dimension < tree.dimensions().size(); ++dimension) {
      if (!exceeds(tree[id].guaranteed[dimension], books.shares().at(id, dimension).guaranteed)) continue;
      problems[id].push_back(
          {"ClusterTooSmall", fmt::format("the queues are guaranteed more {} than the nodes have, so "
                                          "the guarantees are scaled down",
                                          tree.dimensions()[dimension].title())});
    }
  }
  return problems;
}

std::string status_of(const Books& books, QueueId queue, const std::vector<Problem>& problems, Time since) {
  const QueueObject& object = *books.tree()[queue].object;
  if (object.api == Api::kBerth) return json_text(berth_status(books, queue, problems, since));
  json status = {{object.api == Api::kVolcano ? "allocated" : "used", used_amounts(books, queue, object.api)}};
  // Volcano's webhook takes jobs only for an open queue, and its controller may not be there to say so.
  if (object.api == Api::kVolcano && object.spec.state.empty()) status["state"] = "Open";
  return json_text(status);
}

void add_queue_metrics(const Books& books, MetricSet& metrics) {
  const std::vector<std::vector<Problem>> problems = problems_of(books);
  for (QueueId id = 0; id < books.tree().size(); ++id) {
    const Tree::Queue& queue = books.tree()[id];
    if (!queue.object || books.tree().find(queue.name) != id) continue;
    metrics.gauge("berth_queue_waiting_pods", "Pods of a queue that wait for a node or for quota.",
                  {{"queue", queue.name}}, static_cast<double>(books.waiting_pods(id)));
    metrics.gauge("berth_queue_weight", "A queue's weight, after its past usage.", {{"queue", queue.name}},
                  books.weight(id));
    for (const Problem& each : problems[id])
      metrics.gauge("berth_queue_problem", "1 while a queue has this problem.",
                    {{"queue", queue.name}, {"reason", each.reason}}, 1);
    for (const Line& line : lines_of(books, id)) {
      const Labels labels = {{"queue", queue.name}, {"resource", line.what->resource}, {"pool", line.what->pool()}};
      for (const auto& [name, column] : kColumns) {
        if (line.*column == kNoLimit) continue;
        metrics.gauge(std::string("berth_queue_") + name, "Of a queue's resource, in cores, bytes or units.", labels,
                      static_cast<double>(line.*column) / (line.what->resource == kCpu ? 1000 : 1));
      }
    }
  }
}

void add_queue_remarks(const Books& books, QueueId leaf, Remarks& remarks) {
  const std::vector<std::vector<Problem>> problems = problems_of(books);
  Remarks::Table table{"Its queue", table_heading()};
  json queues = json::array();
  for (QueueId id = leaf; id != kRoot; id = books.tree()[id].parent) {
    if (!books.tree()[id].object) continue;
    add_table_rows(books, id, table.rows);
    queues.push_back(queue_json(books, id, problems[id]));
    for (const Problem& each : problems[id]) {
      if (each.message != books.tree()[id].obstacle)
        remarks.advice.push_back("queue " + books.tree()[id].name + ": " + each.message);
    }
  }
  remarks.tables.push_back(std::move(table));
  remarks.details.emplace_back("queues", json_text(queues));
}

std::unique_ptr<StandIn> make_queue_report(SimulatedCluster& cluster) { return std::make_unique<QueueReport>(cluster); }

}  // namespace berth::queues
