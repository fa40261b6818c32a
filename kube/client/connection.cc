#include "kube/client/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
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

ExecPlugin exec_plugin(const Entry& user, const Connection& connection) {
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
  if (exec["provideClusterInfo"].boolean(false))
    info["spec"]["cluster"] = {{"server", connection.server},
                               {"certificate-authority-data", absl::Base64Escape(connection.ca_pem)}};
  plugin.environment.push_back("KUBERNETES_EXEC_INFO=" + info.dump());
  return plugin;
}

void add_user(const Entry& user, Connection& connection) {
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
          ? credentials_from(exec_plugin(user, connection))
          : credentials_from(StoredCredentials{
                {body["token"].text(), body["client-certificate-data"].base64(), body["client-key-data"].base64()},
                user.path("tokenFile"),
                user.path("client-certificate"),
                user.path("client-key")});
}

Connection from_kubeconfig(const std::vector<std::string>& paths) {
  Files files;
  for (const std::string& path : paths) files.push_back({read_settings_file(path), fs::path(path).parent_path()});
  const auto chosen =
      std::ranges::find_if(files, [](const Entry& file) { return !file.body["current-context"].text().empty(); });
  if (chosen == files.end()) files.front().body["current-context"].reject("must be given");
  const Settings context = find_entry(files, "context", chosen->body["current-context"]).body;
  const Entry cluster = find_entry(files, "cluster", context["cluster"]);
  Connection connection{cluster.body["server"].text(), cluster.body["certificate-authority-data"].base64(),
                        cluster.body["tls-server-name"].text(), cluster.body["proxy-url"].text(),
                        cluster.body["insecure-skip-tls-verify"].boolean(false)};
  if (connection.server.empty()) cluster.body["server"].reject("must be given");
  if (const std::string file = cluster.path("certificate-authority"); connection.ca_pem.empty() && !file.empty())
    connection.ca_pem = read_small_file(file);
  if (!context["user"].text().empty()) add_user(find_entry(files, "user", context["user"]), connection);
  return connection;
}

Connection from_service_account() {
  const std::string host = environment("KUBERNETES_SERVICE_HOST");
  if (host.empty()) throw InputError("no cluster was given: use --kubeconfig or $KUBECONFIG, or run in a pod");
  const fs::path folder(kServiceAccount);
  return {.server = "https://" + (host.find(':') != std::string::npos ? "[" + host + "]" : host) + ":" +
                    environment("KUBERNETES_SERVICE_PORT"),
          .ca_pem = read_small_file(folder / "ca.crt"),
          .credentials = credentials_from(StoredCredentials{.token_file = folder / "token"})};
}

}  // namespace

Connection load_connection(const std::string& kubeconfig, const std::string& master) {
  std::vector<std::string> paths = absl::StrSplit(environment("KUBECONFIG"), ':', absl::SkipEmpty());
  if (!kubeconfig.empty()) paths = {kubeconfig};
  // Credentials meant for another server must not go to the one that `master` names.
  if (kubeconfig.empty() && !master.empty()) paths.clear();
  Connection connection = !paths.empty()   ? from_kubeconfig(paths)
                          : master.empty() ? from_service_account()
                                           : Connection();
  if (!master.empty()) connection.server = master;
  if (connection.server.find("://") == std::string::npos) connection.server.insert(0, "https://");
  while (connection.server.ends_with('/')) connection.server.pop_back();
  return connection;
}

}  // namespace berth
