#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kube/client/connection.h"

namespace berth {

// Each part is given directly or in a file, which is read again as it rotates.
struct StoredCredentials {
  Credentials given;
  std::string token_file;
  std::string cert_file;
  std::string key_file;
};

// A client-go credential plugin.
struct ExecPlugin {
  std::vector<std::string> argv;
  std::vector<std::string> environment;  // NAME=VALUE, added to the process's own.
};

// Throws InputError if a file cannot be read now.
std::shared_ptr<CredentialSource> credentials_from(StoredCredentials stored);
std::shared_ptr<CredentialSource> credentials_from(ExecPlugin plugin);

}  // namespace berth
