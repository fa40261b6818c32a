#include "framework/plugin/metrics.h"

namespace berth {

double* MetricSet::series_for(Type type, const std::string& name, const std::string& help, const Labels& labels) {
  auto& series = families_.try_emplace(name, Family{type, help}).first->second.series;
  const std::vector<Labels::Entry> key(labels.begin(), labels.end());
  return series.size() < kMaxSeries || series.contains(key) ? &series[key] : nullptr;
}

void MetricSet::count(const std::string& name, const std::string& help, const Labels& labels, double amount) {
  if (double* total = series_for(Type::kCounter, name, help, labels)) *total += amount;
}

void MetricSet::gauge(const std::string& name, const std::string& help, const Labels& labels, double value) {
  if (double* reading = series_for(Type::kGauge, name, help, labels)) *reading = value;
}

MetricSet PluginMetrics::scrape() const {
  MetricSet now = static_cast<const MetricSet&>(*this);
  for (const Reader& reader : readers_) reader(now);
  return now;
}

}  // namespace berth
