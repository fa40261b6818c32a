#include "kube/client/http_extender.h"

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <future>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

#include "framework/json/json_text.h"
#include "kube/client/api_client.h"
#include "kube/client/credentials.h"
#include "kube/files/file_text.h"

namespace berth {
namespace {

using nlohmann::json;

Connection connection_to(const ExtenderConfig& config) {
  const ExtenderConfig::Tls& tls = config.tls;
  Connection connection{config.url_prefix,
                        tls.ca_pem.empty() && !tls.ca_file.empty() ? read_small_file(tls.ca_file) : tls.ca_pem,
                        tls.server_name};
  while (connection.server.ends_with('/')) connection.server.pop_back();
  connection.insecure = tls.insecure || (config.enable_https && connection.ca_pem.empty());
  if (connection.insecure) spdlog::warn("the certificate of extender {} is not verified", config.url_prefix);
  connection.credentials =
      credentials_from(StoredCredentials{{"", tls.cert_pem, tls.key_pem}, "", tls.cert_file, tls.key_file});
  return connection;
}

// Extenders written in Go may answer with keys in either case.
const json& member(const json& object, const char* name) {
  static const json kAbsent;
  if (!object.is_object()) return kAbsent;
  for (auto each = object.begin(); each != object.end(); ++each) {
    if (absl::EqualsIgnoreCase(each.key(), name)) return each.value();
  }
  return kAbsent;
}

// A pod that a workload's template stands for has no stored text.
json json_of(const Pod& pod) {
  json object = pod.json.empty() ? json::object() : json::parse(pod.json);
  json& metadata = object["metadata"];
  metadata["name"] = pod.name;
  metadata["namespace"] = pod.ns();
  metadata["uid"] = pod.uid;
  for (const auto& [key, value] : pod.labels()) metadata["labels"][key] = value;
  return object;
}

// A failure whose text becomes the pod's message as it is, as in kube-scheduler.
struct ExtenderError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void throw_if_reported(const json& reply) {
  const json& error = member(reply, "Error");
  if (error.is_string() && !error.get_ref<const std::string&>().empty()) throw ExtenderError(error.get<std::string>());
}

std::int64_t integer_or_zero(const json& value) { return value.is_null() ? 0 : value.get<std::int64_t>(); }

std::vector<std::string> node_names_of(std::span<const Candidate> nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const Candidate& each : nodes) names.push_back(each.node->name());
  return names;
}

std::vector<Status> read_verdicts(const ExtenderConfig& config, const json& reply,
                                  const std::vector<std::string>& offered) {
  throw_if_reported(reply);
  // Preemption does not consider a node that the extender dropped without a reason.
  std::vector<Status> verdicts(offered.size(), Status(Status::Code::kUnresolvable, {}));
  absl::flat_hash_map<std::string, Status*> by_name;
  for (std::size_t i = 0; i < offered.size(); ++i) by_name[offered[i]] = &verdicts[i];
  const auto refuse = [&](const char* field, Status::Code code) {
    for (const auto& each : member(reply, field).items()) {
      if (const auto found = by_name.find(each.key()); found != by_name.end())
        *found->second = Status(code, {each.value().get<std::string>()});
    }
  };
  refuse("FailedNodes", Status::Code::kUnschedulable);
  refuse("FailedAndUnresolvableNodes", Status::Code::kUnresolvable);
  const bool has_names = config.node_cache_capable && member(reply, "NodeNames").is_array();
  for (const json& each : has_names ? member(reply, "NodeNames") : member(member(reply, "Nodes"), "items")) {
    const auto name = (has_names ? each : member(member(each, "metadata"), "name")).get<std::string>();
    const auto found = by_name.find(name);
    if (found == by_name.end()) {
      throw ExtenderError(fmt::format("extender {} claims a filtered node {} which is not found in the input node list",
                                      json_string(config.url_prefix), json_string(name)));
    }
    *found->second = Status::success();
  }
  return verdicts;
}

std::vector<std::int64_t> read_scores(const json& reply, const std::vector<std::string>& offered) {
  absl::flat_hash_map<std::string, std::int64_t> by_name;
  for (const json& each : reply)
    by_name[member(each, "Host").get<std::string>()] = integer_or_zero(member(each, "Score"));
  std::vector<std::int64_t> scores;
  scores.reserve(offered.size());
  for (const std::string& name : offered) scores.push_back(by_name[name]);
  return scores;
}

std::vector<NamedVictims> read_victims(const json& reply) {
  throw_if_reported(reply);
  std::vector<NamedVictims> choices;
  for (const auto& each : member(reply, "NodeNameToMetaVictims").items()) {
    choices.push_back({each.key(), {}, integer_or_zero(member(each.value(), "NumPDBViolations"))});
    for (const json& pod : member(each.value(), "Pods"))
      choices.back().pod_uids.push_back(member(pod, "UID").get<std::string>());
  }
  return choices;
}

// Calls `start` with a reply, and waits for that.
template <class T, class Start>
absl::StatusOr<std::vector<T>> wait_for_reply(Start&& start) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<std::vector<T>>>>();
  auto future = promise->get_future();
  start([promise](absl::StatusOr<std::vector<T>> answer) { promise->set_value(std::move(answer)); });
  return future.get();
}

// Requests are built on the caller's thread. Answers are read on the HTTP client's, which never sees the cluster.
class HttpExtender final : public Extender {
 public:
  explicit HttpExtender(ExtenderConfig config) : config_(std::move(config)), client_(connection_to(config_)) {}

  [[nodiscard]] const ExtenderConfig& config() const override { return config_; }

  absl::StatusOr<std::vector<Status>> filter(const Pod& pod, std::span<const Candidate> nodes) override {
    return wait_for_reply<Status>([&](Reply<Status> reply) { start_filter(pod, nodes, std::move(reply)); });
  }

  absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& pod, std::span<const Candidate> nodes) override {
    return wait_for_reply<std::int64_t>(
        [&](Reply<std::int64_t> reply) { start_prioritize(pod, nodes, std::move(reply)); });
  }

  absl::StatusOr<std::vector<Victims>> preempt(const Pod& pod, const std::vector<Victims>& choices) override {
    const auto answer =
        wait_for_reply<NamedVictims>([&](Reply<NamedVictims> reply) { start_preempt(pod, choices, std::move(reply)); });
    if (!answer.ok()) return answer.status();
    return resolve_victims(*this, *answer, choices);
  }

  void start_filter(const Pod& pod, std::span<const Candidate> nodes, Reply<Status> reply) override {
    ask(
        config_.filter_verb, arguments(pod, nodes), RequestQueue::kRead,
        [this, offered = node_names_of(nodes)](const json& answer) { return read_verdicts(config_, answer, offered); },
        std::move(reply));
  }

  void start_prioritize(const Pod& pod, std::span<const Candidate> nodes, Reply<std::int64_t> reply) override {
    ask(
        config_.prioritize_verb, arguments(pod, nodes), RequestQueue::kRead,
        [offered = node_names_of(nodes)](const json& answer) { return read_scores(answer, offered); },
        std::move(reply));
  }

  void start_preempt(const Pod& pod, const std::vector<Victims>& choices, Reply<NamedVictims> reply) override {
    json by_node = json::object();
    for (const Victims& choice : choices) {
      json pods = json::array();
      for (const Pod* victim : choice.pods)
        pods.push_back(config_.node_cache_capable ? json{{"UID", victim->uid}} : json_of(*victim));
      by_node[choice.node->name()] = {{"Pods", std::move(pods)}, {"NumPDBViolations", choice.budget_violations}};
    }
    const char* field = config_.node_cache_capable ? "NodeNameToMetaVictims" : "NodeNameToVictims";
    ask(config_.preempt_verb, json_text({{"Pod", json_of(pod)}, {field, std::move(by_node)}}), RequestQueue::kRead,
        &read_victims, std::move(reply));
  }

  void bind(const Pod& pod, const std::string& node_name, std::function<void(absl::Status)> done) override {
    const json body = {{"PodName", pod.name}, {"PodNamespace", pod.ns()}, {"PodUID", pod.uid}, {"Node", node_name}};
    const auto read = [](const json& answer) {
      throw_if_reported(answer);
      return true;
    };
    ask(config_.bind_verb, json_text(body), RequestQueue::kBinding, read,
        [done = std::move(done)](const absl::StatusOr<bool>& outcome) { done(outcome.status()); });
  }

 private:
  [[nodiscard]] std::string arguments(const Pod& pod, std::span<const Candidate> nodes) const {
    json body = {{"NodeNames", nullptr}, {"Nodes", nullptr}, {"Pod", json_of(pod)}};
    if (config_.node_cache_capable) {
      body["NodeNames"] = node_names_of(nodes);
      return json_text(body);
    }
    // Parsing every Node again for each pod would stall the scheduler, so their stored text goes in as it is. Keys are
    // written in order of name, which makes `items` the first list.
    body["Nodes"] = {{"items", json::array()}, {"metadata", json::object()}};
    std::string text = json_text(body);
    const auto append = [](std::string* out, const Candidate& each) { *out += each.node->node->json; };
    return text.insert(text.find('[') + 1, absl::StrJoin(nodes, ",", append));
  }

  template <class Read>
  auto interpret(const std::string& verb, const ApiResponse& response, const Read& read) const
      -> absl::StatusOr<decltype(read(json()))> {
    const std::string url = client_.connection().server + "/" + verb;
    try {
      if (response.code == 0) throw std::runtime_error(std::string(response.status.message()));
      if (response.code != 200)
        throw ExtenderError(fmt::format("failed {} with extender at URL {}, code {}", verb, url, response.code));
      return read(json::parse(response.body));
    } catch (const ExtenderError& error) {
      return absl::UnavailableError(fmt::format("{:.1024}", error.what()));
    } catch (const std::exception& error) {
      return absl::UnavailableError(fmt::format("extender {}: {:.512}", url, error.what()));
    }
  }

  template <class Read, class Deliver>
  void ask(const std::string& verb, std::string body, RequestQueue queue, Read read, Deliver deliver) {
    client_.send({"POST", "/" + verb, std::move(body), kJson, queue, config_.timeout},
                 [this, verb, read = std::move(read), deliver = std::move(deliver)](const ApiResponse& response) {
                   deliver(interpret(verb, response, read));
                 });
  }

  ExtenderConfig config_;
  ApiClient client_;  // Last, since its destructor ends the calls under way.
};

}  // namespace

std::vector<std::shared_ptr<Extender>> make_extenders(const std::vector<ExtenderConfig>& configs) {
  std::vector<std::shared_ptr<Extender>> extenders;
  extenders.reserve(configs.size());
  for (const ExtenderConfig& config : configs) extenders.push_back(std::make_shared<HttpExtender>(config));
  // As in kube-scheduler, those that may be ignored are asked last.
  std::ranges::stable_partition(extenders, [](const auto& each) { return !each->config().ignorable; });
  return extenders;
}

}  // namespace berth
