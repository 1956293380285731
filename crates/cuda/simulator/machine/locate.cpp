#include "locate.h"

#include <algorithm>

namespace sim {

static bool is_reachable(Space held, Space asked) {
  if (asked == Space::PARAMETER && held == Space::LOCAL) return true;  // the arguments of a call
  return asked == Space::GENERIC || asked == held;
}

// The region of one lane's access, which must be valid.
static Region& region_of(Warp& warp, const Instruction& instruction, int lane, unsigned bytes, Use use) {
  const Address address = warp.values<Address>(instruction.from[0])[lane] + instruction.number;
  Region* region = warp.grid.find(address);
  if (!region) warp.fail(instruction, lane, "uses %#lx, which is not live memory of this device", address);
  bool is_read_only = region->space == Space::PARAMETER || region->space == Space::CONSTANT;
  const char* fault = !region->holds(address, bytes)                              ? "out of bounds"
                      : address & (bytes - 1)                                     ? "misaligned"
                      : !is_reachable(region->space, instruction.space)           ? "the wrong kind of memory"
                      : is_read_only && (use == Use::WRITE || use == Use::ATOMIC) ? "read-only"
                                                                                  : nullptr;
  if (fault) {
    warp.fail(instruction, lane, "uses %u bytes at offset %ld of %s, which has %zu: %s", bytes,
              long(address - region->start), std::string(region->name).c_str(), region->bytes, fault);
  }
  return *region;
}

// Adds to `places` those of `lanes` that are valid in `region`, and says which they are.
static Access place(const Warp& warp, const Instruction& instruction, const Region& region, Mask lanes, unsigned bytes,
                    uint64_t* __restrict places) {
  const Address* __restrict addresses = warp.values<Address>(instruction.from[0]);
  const Address start = region.start, last = region.bytes - bytes, displacement = instruction.number;
  const bool is_local = region.space == Space::LOCAL;
  const uint64_t stride = is_local ? warp.grid.local_bytes : 0;
  uint64_t data = uintptr_t(is_local ? warp.locals() + region.local_offset : region.data), placed = 0;
  Access access;
  // This is the hottest loop, so it has no branches, and all its values are as wide as an address.
  for (int lane = 0; lane < LANES; ++lane, data += stride) {
    uint64_t address = addresses[lane] + displacement, offset = address - start, bit = LANE_BITS<uint64_t>[lane];
    int64_t negative_if_bad = offset | (last - offset) | -(address & (bytes - 1)) | -(bit & ~uint64_t(lanes));
    uint64_t is_bad = -uint64_t(negative_if_bad < 0);
    access.offsets[lane] = offset;
    places[lane] = (places[lane] & is_bad) | ((data + offset) & ~is_bad);
    placed |= bit & ~is_bad;
  }
  access.lanes = placed, access.bytes = bytes;
  return access;
}

void locate(Warp& warp, const Instruction& instruction, unsigned bytes, Use use, char** places) {
  alignas(32) static char nowhere[32];
  if (warp.active != ALL_LANES) std::fill_n(places, LANES, +nowhere);
  // Each round takes the first lane that is left, and all others in its region.
  for (Mask left = warp.active; left;) {
    Region& region = region_of(warp, instruction, std::countr_zero(left), bytes, use);
    Access access = place(warp, instruction, region, left, bytes, reinterpret_cast<uint64_t*>(places));
    left &= ~access.lanes;
    if (region.space != Space::GLOBAL && region.space != Space::SHARED) continue;
    if (Race race = warp.grid.races.check(region, access, use); race.what) {
      warp.fail(instruction, race.lane, "%s, at offset %lu of %s: a race", race.what, access.offsets[race.lane],
                std::string(region.name).c_str());
    }
  }
}

}  // namespace sim
