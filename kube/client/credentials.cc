#include "kube/client/credentials.h"

#include <absl/status/status.h>
#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>
#include <string_view>

#include "framework/support/input_error.h"
#include "kube/files/file_text.h"
#include "kube/files/settings_file.h"

namespace berth {
namespace {

constexpr Duration kRereadAfter = std::chrono::seconds(50);
constexpr Duration kRetryAfter = std::chrono::seconds(1);
constexpr Duration kPluginTimeout = std::chrono::seconds(60);

Time system_time() { return std::chrono::system_clock::now(); }

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

std::string output_of(ExecPlugin plugin) {
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view name(*each, std::string_view(*each).find('=') + 1);
    if (std::ranges::none_of(plugin.environment, [&](const std::string& given) { return given.starts_with(name); }))
      plugin.environment.emplace_back(*each);
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw InputError(std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, plugin.argv[0].c_str(), &actions, nullptr, pointers_to(plugin.argv).data(),
                                   pointers_to(plugin.environment).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  bool ended = failure != 0;
  pollfd readable{ends[0], POLLIN, 0};
  for (const Time deadline = system_time() + kPluginTimeout;
       !ended && system_time() < deadline && output.size() < kMaxObjectBytes;) {
    std::array<char, 4096> chunk{};
    if (poll(&readable, 1, 1000) <= 0) continue;
    const ssize_t got = read(ends[0], chunk.data(), chunk.size());
    ended = got <= 0;
    if (!ended) output.append(chunk.data(), got);
  }
  close(ends[0]);
  if (failure != 0) throw InputError("credential plugin " + plugin.argv[0] + ": " + std::strerror(failure));
  if (!ended) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (status != 0) throw InputError("credential plugin " + plugin.argv[0] + (ended ? " failed" : " did not finish"));
  return output;
}

}  // namespace

absl::StatusOr<Credentials> CredentialSource::current() {
  const std::lock_guard lock(mutex_);
  if (system_time() < due_) return last_;
  fetched_at_ = system_time();
  try {
    Fetched fetched = fetch_();
    std::string& token = fetched.credentials.token;
    absl::StripAsciiWhitespace(&token);
    if (std::ranges::any_of(token, absl::ascii_iscntrl)) throw InputError("the token has more than one line");
    last_ = std::move(fetched.credentials);
    due_ = std::max(fetched.due, fetched_at_ + kRetryAfter);
  } catch (const InputError& error) {
    // The last credentials may still be good.
    if (!last_.ok()) last_ = absl::PermissionDeniedError(error.what());
    due_ = system_time() + kRetryAfter;
  }
  return last_;
}

void CredentialSource::refused() {
  const std::lock_guard lock(mutex_);
  due_ = std::min(due_, fetched_at_ + kRetryAfter);
}

std::shared_ptr<CredentialSource> credentials_from(StoredCredentials stored) {
  const auto fetch = [stored = std::move(stored)] {
    CredentialSource::Fetched fetched{stored.given, system_time() + kRereadAfter};
    if (!stored.token_file.empty()) fetched.credentials.token = read_small_file(stored.token_file);
    if (!stored.cert_file.empty() && stored.given.cert_pem.empty())
      fetched.credentials.cert_pem = read_small_file(stored.cert_file);
    if (!stored.key_file.empty() && stored.given.key_pem.empty())
      fetched.credentials.key_pem = read_small_file(stored.key_file);
    return fetched;
  };
  fetch();
  return std::make_shared<CredentialSource>(fetch);
}

std::shared_ptr<CredentialSource> credentials_from(ExecPlugin plugin) {
  return std::make_shared<CredentialSource>([plugin = std::move(plugin)] {
    const Settings status = parse_settings(output_of(plugin), "the output of " + plugin.argv[0])["status"];
    if (!status.present()) status.reject("must be given");
    const std::optional<Time> expiry = parse_time(status["expirationTimestamp"].text());
    return CredentialSource::Fetched{
        {status["token"].text(), status["clientCertificateData"].text(), status["clientKeyData"].text()},
        expiry ? *expiry - std::chrono::seconds(10) : kNever};
  });
}

}  // namespace berth
