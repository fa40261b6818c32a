#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>

namespace berth {

// A URL in its parts. Every part of a malformed one is empty.
class Url {
 public:
  explicit Url(const std::string& text) { curl_url_set(parts_.get(), CURLUPART_URL, text.c_str(), 0); }

  // An IPv6 address keeps its brackets.
  [[nodiscard]] std::string host() const { return part(CURLUPART_HOST); }
  // The scheme's own port if the URL names none.
  [[nodiscard]] std::string port() const { return part(CURLUPART_PORT); }
  [[nodiscard]] std::string text() const { return part(CURLUPART_URL); }
  void set_host(const std::string& host) { curl_url_set(parts_.get(), CURLUPART_HOST, host.c_str(), 0); }

 private:
  [[nodiscard]] std::string part(CURLUPart which) const {
    char* text = nullptr;
    curl_url_get(parts_.get(), which, &text, CURLU_DEFAULT_PORT);
    return text != nullptr ? std::unique_ptr<char, void (*)(void*)>(text, curl_free).get() : "";
  }

  std::unique_ptr<CURLU, void (*)(CURLU*)> parts_{curl_url(), curl_url_cleanup};
};

inline std::string without_brackets(const std::string& host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

}  // namespace berth
