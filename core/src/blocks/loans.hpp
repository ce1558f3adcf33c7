#pragma once

#include <map>
#include <optional>

#include "registry/observer.hpp"

namespace twinmem::detail {

/// A block that a program was given in place of its driver's memory, and takes for its own.
struct Loan {
  BlockView block;
  /// Once the program has adopted some of it, the block has left the registry and only this holds the memory.
  std::optional<Remains> aside = {};

  const std::byte* first() const { return block.host != nullptr ? block.host : block.device; }
};

/// The loans, by address. It needs the allocator's lock.
class Loans {
 public:
  void add(const BlockView& block) { loans_.emplace(Loan{block}.first(), Loan{block}); }

  /// The one that holds all of a range, or null.
  Loan* holding(const void* first, std::size_t bytes) {
    auto after = loans_.upper_bound(static_cast<const std::byte*>(first));
    if (after == loans_.begin()) return nullptr;
    Loan& loan = (--after)->second;
    const std::size_t offset = address_of(first) - address_of(loan.first());
    return offset < loan.block.bytes && bytes <= loan.block.bytes - offset ? &loan : nullptr;
  }

  std::optional<Loan> take(const void* first) {
    const auto node = loans_.extract(static_cast<const std::byte*>(first));
    return node ? std::optional(node.mapped()) : std::nullopt;
  }

  const std::map<const std::byte*, Loan>& all() const { return loans_; }

 private:
  std::map<const std::byte*, Loan> loans_;
};

}  // namespace twinmem::detail
