// Memory that a kernel can address: an allocation or a variable.
#pragma once

#include "races.h"

namespace sim {

struct Region {
  Space space;
  Text name;
  Address start;
  size_t bytes;
  char* data;           // null for a local variable
  size_t local_offset;  // of a local variable, among its thread's
  Shadow shadow;

  bool holds(Address address, size_t length) const { return length <= bytes && address - start <= bytes - length; }
};

// All bits set is NaN, and a wild index.
constexpr int POISON = 0xff;

// The live allocation of `device` that holds this byte, or null.
Region* find_allocation(const Device* device, Address address);

}  // namespace sim
