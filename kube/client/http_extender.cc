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
std::string json_of(const Pod& pod) {
  json object = pod.json.empty() ? json::object() : json::parse(pod.json);
  json& metadata = object["metadata"];
  metadata["name"] = pod.name;
  metadata["namespace"] = pod.ns();
  metadata["uid"] = pod.uid;
  for (const auto& [key, value] : pod.labels()) metadata["labels"][key] = value;
  return object.dump();
}

class HttpExtender final : public Extender {
 public:
  explicit HttpExtender(ExtenderConfig config) : config_(std::move(config)), client_(connection_to(config_)) {}

  [[nodiscard]] const ExtenderConfig& config() const override { return config_; }

  absl::StatusOr<std::vector<Status>> filter(const Pod& pod, std::span<const Candidate> nodes) override {
    return ask(config_.filter_verb, arguments(pod, nodes), [&](const json& reply) {
      absl::flat_hash_map<std::string, Status> verdicts;
      for (const auto& each : member(reply, "FailedNodes").items())
        verdicts[each.key()] = Status::unschedulable(each.value());
      for (const auto& each : member(reply, "FailedAndUnresolvableNodes").items())
        verdicts[each.key()] = Status::unresolvable(each.value());
      const bool by_name = config_.node_cache_capable && member(reply, "NodeNames").is_array();
      for (const json& each : by_name ? member(reply, "NodeNames") : member(member(reply, "Nodes"), "items")) {
        verdicts[(by_name ? each : member(member(each, "metadata"), "name")).get<std::string>()] = Status::success();
      }
      std::vector<Status> statuses;
      for (const Candidate& each : nodes)
        statuses.push_back(verdicts.try_emplace(each.node->name(), unexplained_).first->second);
      return statuses;
    });
  }

  absl::StatusOr<std::vector<std::int64_t>> prioritize(const Pod& pod, std::span<const Candidate> nodes) override {
    return ask(config_.prioritize_verb, arguments(pod, nodes), [&](const json& reply) {
      absl::flat_hash_map<std::string, std::int64_t> by_name;
      for (const json& each : reply)
        by_name[member(each, "Host").get<std::string>()] =
            member(each, "Score").is_null() ? 0 : member(each, "Score").get<std::int64_t>();
      std::vector<std::int64_t> scores;
      for (const Candidate& each : nodes) scores.push_back(by_name[each.node->name()]);
      return scores;
    });
  }

  absl::StatusOr<std::vector<Victims>> preempt(const Pod& pod, const std::vector<Victims>& choices) override {
    const auto describe = [&](std::string* out, const Pod* victim) {
      *out += config_.node_cache_capable ? R"({"UID":)" + json_string(victim->uid) + "}" : json_of(*victim);
    };
    const std::string by_node = absl::StrJoin(choices, ",", [&](std::string* out, const Victims& choice) {
      *out += fmt::format(R"({}:{{"Pods":[{}],"NumPDBViolations":{}}})", json_string(choice.node->name()),
                          absl::StrJoin(choice.pods, ",", describe), choice.budget_violations);
    });
    const char* field = config_.node_cache_capable ? "NodeNameToMetaVictims" : "NodeNameToVictims";
    return ask(config_.preempt_verb, fmt::format(R"({{"Pod":{},"{}":{{{}}}}})", json_of(pod), field, by_node),
               [&](const json& reply) {
                 std::vector<Victims> accepted;
                 const json& answers = member(reply, "NodeNameToMetaVictims");
                 for (const Victims& choice : choices) {
                   if (const auto answer = answers.find(choice.node->name()); answer != answers.end())
                     accepted.push_back(victims_in(*answer, *choice.node));
                 }
                 return accepted;
               });
  }

  void bind(const Pod& pod, const std::string& node_name, std::function<void(absl::Status)> done) override {
    const json body = {{"PodName", pod.name}, {"PodNamespace", pod.ns()}, {"PodUID", pod.uid}, {"Node", node_name}};
    client_.send(request(config_.bind_verb, body.dump(), Lane::kBinding),
                 [this, done = std::move(done)](const ApiResponse& response) {
                   done(interpret(config_.bind_verb, response, [](const json& /*reply*/) { return true; }).status());
                 });
  }

 private:
  static Victims victims_in(const json& answer, const NodeInfo& node) {
    const json& violations = member(answer, "NumPDBViolations");
    Victims victims{&node, {}, violations.is_null() ? 0 : violations.get<std::int64_t>()};
    for (const json& each : member(answer, "Pods")) {
      const auto pod = std::ranges::find(node.pods, member(each, "UID").get<std::string>(), &Pod::uid);
      if (pod == node.pods.end()) throw std::runtime_error("it names a victim that is not on node " + node.name());
      victims.pods.push_back(*pod);
    }
    return victims;
  }

  [[nodiscard]] std::string arguments(const Pod& pod, std::span<const Candidate> nodes) const {
    const bool by_name = config_.node_cache_capable;
    const std::string list = absl::StrJoin(nodes, ",", [&](std::string* out, const Candidate& each) {
      *out += by_name ? json_string(each.node->name()) : each.node->node->json;
    });
    return R"({"Pod":)" + json_of(pod) +
           (by_name ? R"(,"Nodes":null,"NodeNames":[)" + list + "]}"
                    : R"(,"NodeNames":null,"Nodes":{"metadata":{},"items":[)" + list + "]}}");
  }

  [[nodiscard]] ApiRequest request(const std::string& verb, std::string body, Lane lane) const {
    return {"POST", "/" + verb, std::move(body), kJson, lane, config_.timeout};
  }

  template <class Read>
  auto interpret(const std::string& verb, const ApiResponse& response, Read&& read) const
      -> absl::StatusOr<decltype(read(json()))> {
    try {
      if (response.code != 200)
        throw std::runtime_error(response.status.ok() ? "HTTP " + std::to_string(response.code)
                                                      : std::string(response.status.message()));
      const json reply = json::parse(response.body);
      if (const json& error = member(reply, "Error"); error.is_string() && !error.get<std::string>().empty())
        throw std::runtime_error(error.get<std::string>());
      return read(reply);
    } catch (const std::exception& error) {
      return absl::UnavailableError(fmt::format("extender {}/{}: {:.512}", config_.url_prefix, verb, error.what()));
    }
  }

  template <class Read>
  auto ask(const std::string& verb, std::string body, Read&& read) -> absl::StatusOr<decltype(read(json()))> {
    return interpret(verb, client_.call(request(verb, std::move(body), Lane::kRead)), read);
  }

  ExtenderConfig config_;
  const Status unexplained_{Status::Code::kUnschedulable, {}};
  ApiClient client_;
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
