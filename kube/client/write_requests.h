#pragma once

#include "framework/io/writes.h"
#include "kube/client/api_client.h"

namespace berth {

// The API request for each write.
ApiRequest request_for(const BindPod& write, Time now);
ApiRequest request_for(const FencePod& write, Time now);
// Only marks the victim; deletion_of() follows.
ApiRequest request_for(const EvictPod& write, Time now);
ApiRequest request_for(const ReportPending& write, Time now);
ApiRequest request_for(const AnnotatePod& write, Time now);
ApiRequest request_for(const ApiWrite& write, Time now);
ApiRequest request_for(const RequestEviction& write, Time now);
ApiRequest deletion_of(const Pod& pod);

}  // namespace berth
