#include "framework/scan/node_account.h"

namespace berth {
namespace {

bool has_room(const NodeAccount& account, const NodeEdit& edit) {
  bool fits = account.exists;
  std::uint64_t unchecked = edit.unchecked;
  edit.amounts.for_each([&](std::string_view name, std::int64_t amount) {
    const __int128 left = __int128{account.allocatable.get(name)} - account.requested.get(name);
    fits &= (unchecked & 1U) != 0 || amount <= left;
    unchecked = unchecked >> 1U | std::uint64_t{1} << 63U;  // Amounts past the 64th go unchecked.
  });
  return fits;
}

}  // namespace

bool NodeAccount::apply(const NodeEdit& edit) {
  const bool accepted = edit.type != NodeEdit::Type::kReserve || has_room(*this, edit);
  switch (edit.type) {
    case NodeEdit::Type::kSetNode:
      exists = true;
      tie_break = edit.number;
      allocatable = edit.amounts;
      break;
    case NodeEdit::Type::kRemoveNode:
      *this = {};
      break;
    case NodeEdit::Type::kReserve:
    case NodeEdit::Type::kAddPod:
      requested += edit.amounts;
      padded += edit.padded;
      break;
    case NodeEdit::Type::kRemovePod:
      requested -= edit.amounts;
      padded -= edit.padded;
      break;
    case NodeEdit::Type::kNominees:
      nominees = edit.number;
      break;
  }
  return accepted;
}

}  // namespace berth
