#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/model/labels.h"

namespace berth {

// Named series of numbers, as Prometheus has them.
class MetricSet {
 public:
  enum class Type : std::uint8_t { kCounter, kGauge };
  struct Family {
    Type type = Type::kGauge;
    std::string help;
    std::map<std::vector<Labels::Entry>, double> series;
  };
  // Further series of one name are dropped, so that labels taken from objects cannot exhaust the memory.
  static constexpr std::size_t kMaxSeries = 50'000;

  // A name keeps the type and help of its first use.
  void count(const std::string& name, const std::string& help, const Labels& labels = {}, double amount = 1);
  void gauge(const std::string& name, const std::string& help, const Labels& labels, double value);

  [[nodiscard]] const std::map<std::string, Family>& families() const { return families_; }

 private:
  double* series_for(Type type, const std::string& name, const std::string& help, const Labels& labels);

  std::map<std::string, Family> families_;
};

// The metrics that plugins add to /metrics. For the scheduler's thread only.
class PluginMetrics : public MetricSet {
 public:
  using Reader = std::function<void(MetricSet&)>;

  // `reader` runs at each scrape, and what it sets lasts for that scrape only. So a gauge about an object goes when
  // the object does.
  void on_scrape(Reader reader) { readers_.push_back(std::move(reader)); }
  [[nodiscard]] MetricSet scrape() const;

 private:
  std::vector<Reader> readers_;
};

}  // namespace berth
