#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/policy/policy_book.h"

namespace berth {

// Keeps a PolicyBook for each ResourcePolicy.
class PolicyIndex final : public ClusterIndex {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // A pod joined the book, left it or changed.
    virtual void member_changed(const PolicyBook& book, const Pod& pod) = 0;
    // A policy came, went or changed its spec, or a node's unit may have changed.
    virtual void books_changed(bool rebuilt) = 0;
    // A bound pod that no policy selects has a deletion cost of Berth's.
    virtual void stray_cost(const Pod& /*pod*/) {}
  };
  using Books = absl::InlinedVector<PolicyBook*, 2>;

  explicit PolicyIndex(const Cluster& cluster) : cluster_(cluster) {}

  // Not owned.
  void add_listener(Listener* listener) { listeners_.push_back(listener); }

  [[nodiscard]] bool empty() const { return books_.empty(); }
  // In order of name. Good for the cluster's epoch.
  [[nodiscard]] Books books_selecting(const PodShape& shape) const;
  [[nodiscard]] const PolicyBook* find(const std::string& ns, const std::string& name) const;
  template <class Visit>
  void for_each_book(Visit&& visit) const {
    for (const auto& [ns, books] : books_) {
      for (const auto& [name, book] : books) visit(std::as_const(*book));
    }
  }

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override;
  void pod_removed(const Pod& pod, const NodeInfo& node) override;
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;
  void nominee_added(const Pod& pod, const NodeInfo& node) override;
  void nominee_removed(const Pod& pod, const NodeInfo& node) override;
  void object_changed(const Object* before, const Object* after) override;

 private:
  std::unique_ptr<PolicyBook> make_book(const Ptr<ResourcePolicy>& policy);
  template <class Edit>
  void edit_books(const Pod& pod, Edit&& edit);

  const Cluster& cluster_;
  std::map<std::string, std::map<std::string, std::unique_ptr<PolicyBook>>> books_;  // By namespace and name.
  std::vector<Listener*> listeners_;
  std::vector<bool> known_nodes_;  // Lags the cluster while this index is first being filled.
  std::uint64_t last_serial_ = 0;
};

}  // namespace berth
