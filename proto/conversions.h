#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <capnp/message.h>
#include <capnp/serialize.h>
#include <kj/io.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/io/writes.h"
#include "framework/ledger/ledger_state.h"
#include "proto/ledger.capnp.h"

namespace berth {

// For proto/'s own files.
template <class List, class Items, class Write>
void write_list(List list, const Items& items, Write&& write) {
  unsigned index = 0;
  for (const auto& item : items) write(list[index++], item);
}

template <class List, class Items>
void write_values(List list, const Items& items) {
  unsigned index = 0;
  for (const auto& item : items) list.set(index++, item);
}

template <class List, class Read>
auto read_list(List list, Read&& read) {
  std::vector<decltype(read(list[0]))> items;
  items.reserve(list.size());
  for (const auto item : list) items.push_back(read(item));
  return items;
}

inline std::string text_of(capnp::Text::Reader text) { return {text.begin(), text.size()}; }

void write_amount(wire::Amount::Builder out, const std::pair<std::string, std::int64_t>& amount);
std::pair<std::string, std::int64_t> read_amount(wire::Amount::Reader in);
void write_label(wire::Label::Builder out, const Labels::Entry& label);
Labels::Entry read_label(wire::Label::Reader in);
void write_batch(wire::Batch::Builder out, const LedgerBatch& batch);
LedgerBatch read_batch(wire::Batch::Reader in);

template <class Root, class Write>
std::string to_bytes(Write&& write) {
  capnp::MallocMessageBuilder message(256);
  write(message.initRoot<Root>());
  std::string bytes(capnp::computeSerializedSizeInWords(message) * sizeof(capnp::word), '\0');
  kj::ArrayOutputStream stream({reinterpret_cast<kj::byte*>(bytes.data()), bytes.size()});
  capnp::writeMessage(stream, message);
  return bytes;
}

// `read` must copy what it keeps: the buffer behind the reader goes when it returns.
template <class Root, class Read>
auto from_bytes(std::string_view bytes, Read&& read) -> absl::StatusOr<decltype(read(typename Root::Reader()))> {
  if (bytes.empty() || bytes.size() % sizeof(capnp::word) != 0)
    return absl::DataLossError("a malformed message: bad length");
  kj::ArrayPtr<const capnp::word> words(reinterpret_cast<const capnp::word*>(bytes.data()),
                                        bytes.size() / sizeof(capnp::word));
  kj::Array<capnp::word> aligned;
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(capnp::word) != 0) {
    aligned = kj::heapArray<capnp::word>(words.size());
    std::memcpy(aligned.asBytes().begin(), bytes.data(), bytes.size());
    words = aligned;
  }
  try {
    // The limit stops a small message from standing for a huge one.
    capnp::FlatArrayMessageReader message(words, {.traversalLimitInWords = 4 * words.size() + 64});
    return read(message.getRoot<Root>());
  } catch (const kj::Exception& error) {
    return absl::DataLossError(std::string("a malformed message: ") + error.getDescription().cStr());
  }
}

}  // namespace berth
