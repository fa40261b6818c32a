#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/plugin/explain.h"
#include "framework/plugin/metrics.h"
#include "framework/plugin/stand_in.h"
#include "plugins/queues/books.h"

// What users are shown of queues.
namespace berth::queues {

// By queue: its own contradictions, and those with the cluster's size and its namespaces.
[[nodiscard]] std::vector<std::vector<Problem>> problems_of(const Books& books);

// The JSON object for the queue's status, in its own API. `since` is when it last had other problems.
[[nodiscard]] std::string status_of(const Books& books, QueueId queue, const std::vector<Problem>& problems,
                                    Time since);

void add_queue_metrics(const Books& books, MetricSet& metrics);
// Of the leaf and its ancestors.
void add_queue_remarks(const Books& books, QueueId leaf, Remarks& remarks);
std::unique_ptr<StandIn> make_queue_report(SimulatedCluster& cluster);

}  // namespace berth::queues
