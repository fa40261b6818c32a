#pragma once

#include <cstddef>
#include <iterator>
#include <set>
#include <utility>

namespace berth {

// Keeps items, which it does not own, in the order that `Before` gives to pointers to them. Most items come in that
// order, and are linked behind the last one without an allocation or a search. The others go into a tree.
//
// An Item derives from Link, is in at most one line, and must not change its order while it is there.
template <class Item, class Before>
class SortedLine {
  using Tree = std::set<Item*, Before>;

 public:
  class Link {
    friend SortedLine;
    Item* previous_ = nullptr;  // The item itself if it is in the tree.
    Item* next_ = nullptr;
    typename Tree::const_iterator in_tree_;
  };

  // Any change to the line ends its validity.
  class Iterator {
   public:
    using value_type = Item*;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(const SortedLine& line) : tree_(&line.tree_), in_tree_(tree_->begin()), linked_(line.first_) {
      choose();
    }

    Item* operator*() const { return current_; }
    bool operator==(std::default_sentinel_t /*end*/) const { return current_ == nullptr; }
    Iterator& operator++() {
      current_ == linked_ ? void(linked_ = linked_->next_) : void(++in_tree_);
      choose();
      return *this;
    }
    void operator++(int) { ++*this; }

   private:
    void choose() {
      const bool is_in_tree = in_tree_ != tree_->end() && (linked_ == nullptr || tree_->key_comp()(*in_tree_, linked_));
      current_ = is_in_tree ? *in_tree_ : linked_;
    }

    const Tree* tree_ = nullptr;
    typename Tree::const_iterator in_tree_;
    Item* linked_ = nullptr;
    Item* current_ = nullptr;
  };

  explicit SortedLine(Before before) : tree_(std::move(before)) {}
  SortedLine(const SortedLine&) = delete;
  SortedLine& operator=(const SortedLine&) = delete;

  [[nodiscard]] Before order() const { return tree_.key_comp(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  // Null if the line is empty.
  [[nodiscard]] Item* front() const { return *begin(); }
  [[nodiscard]] Iterator begin() const { return Iterator(*this); }
  [[nodiscard]] std::default_sentinel_t end() const { return {}; }

  // Of two different items, `Before` must put one first.
  void insert(Item& item) {
    ++size_;
    if (last_ != nullptr && order()(&item, last_)) {
      item.previous_ = &item;
      item.in_tree_ = tree_.insert(tree_.end(), &item);
      return;
    }
    item.previous_ = last_;
    item.next_ = nullptr;
    (last_ != nullptr ? last_->next_ : first_) = &item;
    last_ = &item;
  }

  // The item must be in this line.
  void erase(Item& item) {
    --size_;
    if (item.previous_ == &item) return void(tree_.erase(item.in_tree_));
    (item.previous_ != nullptr ? item.previous_->next_ : first_) = item.next_;
    (item.next_ != nullptr ? item.next_->previous_ : last_) = item.previous_;
  }

 private:
  Tree tree_;
  Item* first_ = nullptr;
  Item* last_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace berth
