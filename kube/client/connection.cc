#include "kube/client/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "framework/support/input_error.h"
#include "kube/client/credentials.h"
#include "kube/files/file_text.h"
#include "kube/files/settings_file.h"

namespace berth {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kServiceAccount = "/var/run/secrets/kubernetes.io/serviceaccount";

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A cluster, user or context, and the folder that its paths start from.
struct Entry {
  Settings body;
  fs::path folder;

  [[nodiscard]] std::string path(std::string_view field) const {
    return body[field].text().empty() ? "" : (folder / body[field].text()).string();
  }
};

using Files = std::vector<Entry>;

// The first file that has the name wins.
Entry find_entry(const Files& files, const std::string& kind, const Settings& name) {
  for (const Entry& file : files) {
    for (const Settings& item : file.body[kind + "s"].items()) {
      if (item["name"].text() == name.text()) return {item[kind], file.folder};
    }
  }
  name.reject("there is no " + kind + " \"" + name.text() + "\"");
}

// What a credential plugin is told about the cluster, if it asks.
nlohmann::json cluster_info(const Settings& cluster, const Connection& connection) {
  nlohmann::json info = {{"server", connection.server}, {"config", nullptr}};
  if (!connection.ca_pem.empty()) info["certificate-authority-data"] = absl::Base64Escape(connection.ca_pem);
  if (!connection.tls_server_name.empty()) info["tls-server-name"] = connection.tls_server_name;
  if (!connection.proxy_url.empty()) info["proxy-url"] = connection.proxy_url;
  if (connection.insecure) info["insecure-skip-tls-verify"] = true;
  if (cluster["disable-compression"].boolean(false)) info["disable-compression"] = true;
  for (const Settings& each : cluster["extensions"].items()) {
    if (each["name"].text() == "client.authentication.k8s.io/exec" && each["extension"].present())
      info["config"] = nlohmann::json::parse(settings_to_json(each["extension"]));
  }
  return info;
}

ExecPlugin exec_plugin(const Entry& user, const Settings& cluster, const Connection& connection) {
  const Settings exec = user.body["exec"];
  const std::string command = exec["command"].text();
  if (command.empty()) exec["command"].reject("must be given");
  if (exec["interactiveMode"].text() == "Always")
    exec["interactiveMode"].reject("Berth cannot give a plugin a terminal");
  ExecPlugin plugin{exec["args"].texts()};
  plugin.argv.insert(plugin.argv.begin(),
                     command.find('/') != std::string::npos ? (user.folder / command).string() : command);
  for (const Settings& each : exec["env"].items())
    plugin.environment.push_back(each["name"].text() + "=" + each["value"].text());
  nlohmann::json info = {
      {"apiVersion", exec["apiVersion"].text()}, {"kind", "ExecCredential"}, {"spec", {{"interactive", false}}}};
  if (exec["provideClusterInfo"].boolean(false)) info["spec"]["cluster"] = cluster_info(cluster, connection);
  plugin.environment.push_back("KUBERNETES_EXEC_INFO=" + info.dump());
  return plugin;
}

void add_user(const Entry& user, const Settings& cluster, Connection& connection) {
  const Settings& body = user.body;
  for (const char* field : {"auth-provider", "username"}) {
    if (body[field].present())
      body[field].reject("is not supported; use a token, a client certificate or an exec plugin");
  }
  const auto add_header = [&](const std::string& name, const Settings& value) {
    if (std::ranges::any_of(value.text(), absl::ascii_iscntrl)) value.reject("must be one line");
    if (!value.text().empty()) connection.headers.push_back(name + ": " + value.text());
  };
  add_header("Impersonate-User", body["as"]);
  add_header("Impersonate-Uid", body["as-uid"]);
  for (const Settings& group : body["as-groups"].items()) add_header("Impersonate-Group", group);
  connection.credentials =
      body["exec"].present()
          ? credentials_from(exec_plugin(user, cluster, connection))
          : credentials_from(StoredCredentials{
                {body["token"].text(), body["client-certificate-data"].base64(), body["client-key-data"].base64()},
                user.path("tokenFile"),
                user.path("client-certificate"),
                user.path("client-key")});
}

void trust_file(const std::string& path, Connection& connection) {
  connection.ca_file = std::make_shared<RotatingFile>(path);
  connection.ca_pem = *connection.ca_file->content();
}

// Whether the file is missing, or holds nothing but blank lines, comments and document markers.
bool is_missing_or_blank(const std::string& path) {
  if (std::error_code error; !fs::exists(path, error) && !error) return true;
  const std::vector<std::string> lines = absl::StrSplit(read_small_file(path), '\n');
  return std::ranges::all_of(lines, [](std::string line) {
    absl::StripAsciiWhitespace(&line);
    return line.empty() || line.starts_with('#') || line == "---";
  });
}

Settings context_name(const Files& files, const std::string& given) {
  if (!given.empty()) return {std::make_shared<const SettingValue>(SettingValue{given}), "--context"};
  const auto chosen =
      std::ranges::find_if(files, [](const Entry& file) { return !file.body["current-context"].text().empty(); });
  if (chosen == files.end()) files.front().body["current-context"].reject("must be given");
  return chosen->body["current-context"];
}

Connection from_kubeconfig(const std::vector<std::string>& paths, const std::string& chosen_context) {
  Files files;
  for (const std::string& path : paths) files.push_back({read_settings_file(path), fs::path(path).parent_path()});
  const Settings context = find_entry(files, "context", context_name(files, chosen_context)).body;
  const Entry cluster = find_entry(files, "cluster", context["cluster"]);
  Connection connection{cluster.body["server"].text(), cluster.body["certificate-authority-data"].base64(),
                        cluster.body["tls-server-name"].text(), cluster.body["proxy-url"].text(),
                        cluster.body["insecure-skip-tls-verify"].boolean(false)};
  connection.ns = context["namespace"].text();
  if (connection.server.empty()) cluster.body["server"].reject("must be given");
  if (const std::string file = cluster.path("certificate-authority"); connection.ca_pem.empty() && !file.empty())
    trust_file(file, connection);
  if (!context["user"].text().empty()) add_user(find_entry(files, "user", context["user"]), cluster.body, connection);
  return connection;
}

Connection from_service_account() {
  const std::string host = environment("KUBERNETES_SERVICE_HOST");
  if (const std::string listed = environment("KUBECONFIG"); host.empty() && !listed.empty())
    throw InputError("every file of $KUBECONFIG is missing or empty: " + listed);
  if (host.empty()) throw InputError("no cluster was given: use --kubeconfig or $KUBECONFIG, or run in a pod");
  const fs::path folder(kServiceAccount);
  Connection connection{.server = "https://" + (host.find(':') != std::string::npos ? "[" + host + "]" : host) + ":" +
                                  environment("KUBERNETES_SERVICE_PORT"),
                        .credentials = credentials_from(StoredCredentials{.token_file = folder / "token"})};
  trust_file(folder / "ca.crt", connection);
  return connection;
}

}  // namespace

std::string own_namespace() {
  std::string name;
  std::ifstream(fs::path(kServiceAccount) / "namespace") >> name;
  return name;
}

Connection load_connection(const std::string& kubeconfig, const std::string& master, const std::string& context) {
  std::vector<std::string> paths;
  if (!kubeconfig.empty()) {
    paths = {kubeconfig};
  } else if (master.empty()) {  // Credentials meant for another server must not go to the one that `master` names.
    paths = absl::StrSplit(environment("KUBECONFIG"), ':', absl::SkipEmpty());
    std::erase_if(paths, is_missing_or_blank);
  }
  if (paths.empty() && !context.empty()) throw InputError("--context needs --kubeconfig or $KUBECONFIG");
  Connection connection = !paths.empty()   ? from_kubeconfig(paths, context)
                          : master.empty() ? from_service_account()
                                           : Connection();
  if (!master.empty()) connection.server = master;
  if (connection.server.find("://") == std::string::npos) connection.server.insert(0, "https://");
  while (connection.server.ends_with('/')) connection.server.pop_back();
  return connection;
}

}  // namespace berth
