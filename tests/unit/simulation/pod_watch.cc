#include "tests/unit/simulation/pod_watch.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kPageSize = 6;

Sighting sighting_of(const PodPtr& pod, bool deleted) {
  return {pod->key(), pod->uid, std::stoull(pod->resource_version), deleted, [pod] { return Object(pod); }};
}

ReflectorOptions reflector_options(World& world, bool uses_nonce, std::function<void(const Change&)> deliver) {
  ReflectorOptions options{
      .resource = "pods", .nonce_above = uses_nonce ? 0U : 1000U, .first_page_patience = std::chrono::seconds(1)};
  // The reflector orders different pods as its hash table does, and a seed must replay.
  options.deliver = [deliver = std::move(deliver)](std::vector<Change> changes) {
    std::ranges::stable_sort(changes, {}, [](const Change& each) { return object_as<Pod>(&each.object)->uid; });
    std::ranges::for_each(changes, deliver);
  };
  options.report = [&world](bool /*is_trouble*/, const std::string& message) {
    if (message.find("went back") != std::string::npos) ++world.seen["versions that went back"];
  };
  return options;
}

}  // namespace

PodWatch::PodWatch(World& world, Inside inside, bool uses_nonce, std::function<void(const Change&)> deliver)
    : world_(world),
      inside_(std::move(inside)),
      reflector_(*this, reflector_options(world, uses_nonce, std::move(deliver))) {}

void PodWatch::catch_up(std::function<void()> done) {
  reflector_.catch_up(std::move(done));
  world_.after({}, step([] {}));
}

std::function<void()> PodWatch::step(std::function<void()> task) {
  return inside_([this, task = std::move(task)] {
    task();
    advance();
  });
}

void PodWatch::advance() {
  const Time due = reflector_.advance(world_.now);
  if (due >= alarm_) return;
  alarm_ = due;
  world_.after(std::max(due, world_.now + std::chrono::milliseconds(1)) - world_.now,
               step([this] { alarm_ = kNever; }));
}

template <class T>
void PodWatch::ask(std::function<absl::StatusOr<T>()> serve, std::function<void(const absl::StatusOr<T>&)> on_answer) {
  const auto answer = std::make_shared<absl::StatusOr<T>>();
  world_.request<absl::StatusOr<T>>(
      [serve = std::move(serve)](bool /*was_resent*/) { return serve(); },
      [answer, take = step([answer, on_answer = std::move(on_answer)] { on_answer(*answer); })](absl::StatusOr<T> got) {
        *answer = std::move(got);
        take();
      });
}

void PodWatch::read_version(ReadId id) {
  ask<ResourceVersion>([&world = world_] { return world.version; },
                       [this, id](const auto& version) { reflector_.on_version(id, version, world_.now); });
}

// The reflector's choice of a pod depends on its hash table, so the first bound pod takes the nonce.
void PodWatch::write_nonce(ReadId id, const Pod& /*pod*/) {
  const auto write = [&world = world_]() -> absl::StatusOr<ResourceVersion> {
    const auto bound =
        std::ranges::find_if(world.pods, [](const auto& each) { return !each.second->node_name.empty(); });
    if (bound == world.pods.end()) return absl::NotFoundError("");
    world.store(bound->second);
    ++world.seen["nonces"];
    return world.version;
  };
  ask<ResourceVersion>(write, [this, id](const auto& version) { reflector_.on_version(id, version, world_.now); });
}

void PodWatch::read_page(ReadId id, const std::string& token) {
  const Page wanted = token.empty() ? Page() : Page{listing_, std::stoull(token)};
  const auto read = [&world = world_, wanted]() -> absl::StatusOr<Page> {
    if (wanted.listing && wanted.listing->version >= world.oldest_version) return wanted;
    if (wanted.listing) {
      ++world.seen["expired continue tokens"];
      return absl::OutOfRangeError("the continue token has expired");
    }
    Listing listing{{}, world.version};
    for (const auto& [uid, pod] : world.pods) listing.pods.push_back(pod);
    return Page{std::make_shared<const Listing>(std::move(listing))};
  };
  page_ = id;
  ask<Page>(read, [this, id](const absl::StatusOr<Page>& found) {
    if (!found.ok()) return reflector_.on_page(id, found.status(), world_.now);
    if (id == page_) listing_ = found->listing;
    const std::vector<PodPtr>& pods = found->listing->pods;
    const std::size_t end = std::min(found->begin + kPageSize, pods.size());
    ListPage page{found->listing->version, {}, end < pods.size() ? std::to_string(end) : ""};
    for (std::size_t i = found->begin; i < end; ++i) page.items.push_back(sighting_of(pods[i], false));
    reflector_.on_page(id, page, world_.now);
  });
}

void PodWatch::watch(ReadId id, ResourceVersion after) {
  watch_ = id;
  if (after >= world_.oldest_version) return stream(id, after, world_.restores);
  ++world_.seen["expired watches"];
  world_.after(world_.latency(),
               step([this, id] { reflector_.on_watch_end(id, absl::OutOfRangeError("too old"), world_.now); }));
}

void PodWatch::stream(ReadId id, ResourceVersion after, int restores) {
  if (id != watch_) return;
  if (world_.is_down() || restores != world_.restores || world_.fault(4)) {
    return world_.after(std::chrono::milliseconds(1), step([this, id] {
                          reflector_.on_watch_end(id, absl::UnavailableError("the connection broke"), world_.now);
                        }));
  }
  const auto first = std::ranges::upper_bound(world_.history, after, {}, &World::Event::version);
  if (first == world_.history.end()) return world_.on_next_change(later([=, this] { stream(id, after, restores); }));
  world_.after(world_.latency(), step([this, id, restores, events = std::vector(first, world_.history.end())] {
                 if (restores != world_.restores) return stream(id, 0, restores);
                 for (const World::Event& each : events) reflector_.on_event(id, sighting_of(each.pod, each.deleted));
                 stream(id, events.back().version, restores);
               }));
}

std::function<void()> PodWatch::later(std::function<void()> task) {
  return [&world = world_, wrapped = step(std::move(task))] { world.after({}, wrapped); };
}

}  // namespace berth
