#include "framework/policy/policy_index.h"

#include <utility>
#include <variant>

#include "framework/policy/deletion_cost.h"

namespace berth {

PolicyIndex::Books PolicyIndex::books_selecting(const PodShape& shape) const {
  Books selecting;
  const auto books = books_.find(shape.ns);
  if (books == books_.end()) return selecting;
  for (const auto& [name, book] : books->second) {
    if (book->selects(shape)) selecting.push_back(book.get());
  }
  return selecting;
}

const PolicyBook* PolicyIndex::find(const std::string& ns, const std::string& name) const {
  const auto books = books_.find(ns);
  return books != books_.end() && books->second.contains(name) ? books->second.at(name).get() : nullptr;
}

template <class Edit>
void PolicyIndex::edit_books(const Pod& pod, Edit&& edit) {
  const Books books = books_selecting(*pod.shape);
  for (PolicyBook* book : books) {
    edit(*book);
    for (Listener* listener : listeners_) listener->member_changed(*book, pod);
  }
  if (!books.empty() || !pod.annotations.contains(kCostMarkAnnotation)) return;
  for (Listener* listener : listeners_) listener->stray_cost(pod);
}

void PolicyIndex::node_changed(const NodeInfo& info, const Node* before) {
  if (before != nullptr && info.node && before->labels == info.labels()) return;
  if (info.id >= known_nodes_.size()) known_nodes_.resize(info.id + 1);
  known_nodes_[info.id] = info.node != nullptr;
  for (auto& [ns, books] : books_) {
    for (auto& [name, book] : books) book->node_changed(info, before != nullptr);
  }
  for (Listener* listener : listeners_) listener->books_changed(false);
}

void PolicyIndex::pod_added(const Pod& pod, const NodeInfo& node) {
  edit_books(pod, [&](PolicyBook& book) { book.add(pod, node); });
}

void PolicyIndex::pod_removed(const Pod& pod, const NodeInfo& /*node*/) {
  edit_books(pod, [&](PolicyBook& book) { book.remove(pod); });
}

void PolicyIndex::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) {
  edit_books(after, [&](PolicyBook& book) { book.replace(before, after, node); });
}

void PolicyIndex::nominee_added(const Pod& pod, const NodeInfo& node) {
  for (PolicyBook* book : books_selecting(*pod.shape)) book->count_nominee(pod, node.id, 1);
}

void PolicyIndex::nominee_removed(const Pod& pod, const NodeInfo& node) {
  for (PolicyBook* book : books_selecting(*pod.shape)) book->count_nominee(pod, node.id, -1);
}

std::unique_ptr<PolicyBook> PolicyIndex::make_book(const Ptr<ResourcePolicy>& policy) {
  auto book = std::make_unique<PolicyBook>(policy, ++last_serial_);
  for (NodeId id = 0; id < known_nodes_.size(); ++id) {
    if (!known_nodes_[id]) continue;
    const NodeInfo& node = cluster_.node(id);
    book->node_changed(node, false);
    for (const Pod* pod : node.pods) {
      if (book->selects(*pod->shape)) book->add(*pod, node);
    }
    for (const Pod* pod : node.nominees) {
      if (book->selects(*pod->shape)) book->count_nominee(*pod, id, 1);
    }
  }
  return book;
}

void PolicyIndex::object_changed(const Object* before, const Object* after) {
  const auto* held = find_ptr<ResourcePolicy>(after != nullptr ? after : before);
  if (held == nullptr) return;
  const Ptr<ResourcePolicy>& policy = *held;
  auto& books = books_[policy->ns];
  std::unique_ptr<PolicyBook>& book = books[policy->name];
  if (after != nullptr && book && book->policy()->uid == policy->uid && book->spec() == policy->spec)
    return book->set_policy(policy);
  const std::unique_ptr<PolicyBook> old = std::exchange(book, after != nullptr ? make_book(policy) : nullptr);
  if (!book) books.erase(policy->name);
  if (books.empty()) books_.erase(policy->ns);
  for (Listener* listener : listeners_) {
    listener->books_changed(true);
    if (!old) continue;
    for (const auto& [uid, member] : old->members()) {
      if (member.pod->annotations.contains(kCostMarkAnnotation) && books_selecting(*member.pod->shape).empty())
        listener->stray_cost(*member.pod);
    }
  }
}

}  // namespace berth
