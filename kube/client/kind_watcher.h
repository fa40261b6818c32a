#pragma once

#include <absl/status/status.h>
#include <simdjson.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/plugin/schema.h"
#include "kube/client/kind_decoder.h"
#include "kube/client/reader.h"
#include "kube/client/reflector.h"

namespace berth {

// Connects one kind's Reflector to an API server: it makes the requests, passes on the answers, and reads the clock.
class KindWatcher final : private ReflectorSource {
 public:
  struct Options {
    // Called on the thread that runs the watcher. May block.
    std::function<void(std::vector<Change>)> deliver;
    std::string own_pod;  // "NAMESPACE/NAME" of the pod that this process runs in, if any.
    bool watches = true;
  };

  // `connection`, `schema` and `kind` must outlive it.
  KindWatcher(const Connection& connection, const Schema& schema, const KindInfo& kind, Options options);

  // Lists and watches on the caller's thread until stop(). Failures are logged and retried.
  void run();
  // In place of run(): delivers one list, or returns its first failure.
  absl::Status list_once();

  // Before run(). See Reflector::when_listed.
  void when_listed(std::function<void()> done);

  // The rest may be called from any thread.
  [[nodiscard]] const KindInfo& kind() const { return kind_; }
  // Known once when_listed() is done.
  [[nodiscard]] bool has_used_cached_list() const { return has_used_cached_list_; }
  // See Reflector::catch_up.
  void catch_up(std::function<void()> done);
  void stop();

 private:
  // Touching fresh memory takes longer than parsing, so the pages of a list use the same.
  struct PageMemory {
    std::string text;
    simdjson::dom::parser parser;
  };

  void read_version(ReadId id) override;
  void write_nonce(ReadId id, const Pod& pod) override;
  void read_page(ReadId id, const std::string& token) override;
  void read_cached_list(ReadId id) override;
  void watch(ReadId id, ResourceVersion after) override;
  void cancel(ReadId id) override { reader_.cancel(id); }

  // The steps of read_version(). An optional kind may need all three to tell that it is absent.
  void ask_for_version(ReadId id);
  void ask_discovery(ReadId id, const absl::Status& refusal);
  void confirm_absence(ReadId id);
  void set_absent(bool is_absent);

  void take_version(ReadId id, const ApiResponse& response);
  void take_page(ReadId id, ApiResponse response);
  [[nodiscard]] std::size_t size_of_long_list(const ApiResponse& first_object);
  void stream_initial_events(ReadId id);
  void stream_cached_list(ReadId id);
  // The results of these two refer to the parser's memory. They throw InputError.
  [[nodiscard]] std::vector<Sighting> sightings_of(const Field& items);
  [[nodiscard]] ListPage page_of(const Field& list);
  [[nodiscard]] ApiRequest request_for_objects(std::string_view query, Duration timeout) const;
  [[nodiscard]] std::string_view accepted_types() const;
  [[nodiscard]] ReflectorOptions reflector_options();

  const KindInfo& kind_;
  Options options_;
  ApiReader reader_;
  KindDecoder decoder_;
  simdjson::dom::parser parser_;
  std::unique_ptr<PageMemory> page_memory_;  // Only during a list.
  Reflector reflector_;
  std::atomic<bool> has_used_cached_list_ = false;
  bool is_absent_ = false;
  bool has_read_cached_list_ = false;         // In this turn.
  std::size_t event_bytes_ = 0;               // In this turn.
  std::optional<std::string> first_failure_;  // Only without a watch.
  std::mutex mutex_;                          // For the next two.
  bool stopped_ = false;
  std::vector<std::function<void()>> new_catch_ups_;
};

}  // namespace berth
