#include "locate.h"

#include <algorithm>

namespace sim {

static bool is_reachable(Space held, Space asked) {
  if (asked == Space::PARAMETER && held == Space::LOCAL) return true;  // the arguments of a call
  return asked == Space::GENERIC || asked == held;
}

// The region of one lane's access, which must be valid.
static Region& region_of(Warp& warp, const Instruction& instruction, int lane, unsigned bytes, Use use) {
  Address address = warp.values<Address>(instruction.from[0])[lane] + instruction.number;
  Region* region = warp.grid.find(address);
  if (!region) warp.fail(instruction, lane, "uses %#lx, which is not live memory of this device", address);
  auto refuse = [&](const char* why) {
    warp.fail(instruction, lane, "uses %u bytes at offset %ld of %s, which has %zu: %s", bytes, long(address - region->start),
              std::string(region->name).c_str(), region->bytes, why);
  };
  if (!region->holds(address, bytes)) refuse("out of bounds");
  if (address & (bytes - 1)) refuse("misaligned");
  if (!is_reachable(region->space, instruction.space)) refuse("the wrong kind of memory");
  bool is_read_only = region->space == Space::PARAMETER || region->space == Space::CONSTANT;
  if (is_read_only && (use == Use::WRITE || use == Use::ATOMIC)) refuse("read-only");
  return *region;
}

void locate(Warp& warp, const Instruction& instruction, unsigned bytes, Use use, char** __restrict places) {
  alignas(32) static char nowhere[32];
  std::fill_n(places, LANES, +nowhere);
  const Address* addresses = warp.values<Address>(instruction.from[0]);
  // Each round takes the first lane that is left, and all others that are valid in its region.
  for (Mask left = warp.active; left;) {
    Region& region = region_of(warp, instruction, std::countr_zero(left), bytes, use);
    const Address start = region.start, origin = start - instruction.number, last = region.bytes - bytes;
    Access access;
    Mask valid = 0;
    for (int lane = 0; lane < LANES; ++lane) {
      Address offset = access.offsets[lane] = addresses[lane] - origin;
      valid |= LANE_BITS[lane] & -Mask((offset <= last) & (((start + offset) & (bytes - 1)) == 0));
    }
    const Mask lanes = access.lanes = valid & left;
    access.bytes = bytes;
    left &= ~lanes;

    bool is_local = region.space == Space::LOCAL;
    const uintptr_t data = uintptr_t(is_local ? warp.locals() + region.local_offset : region.data);
    const unsigned stride = is_local ? warp.grid.local_bytes : 0;
    for (int lane = 0; lane < LANES; ++lane) {
      uintptr_t place = data + lane * stride + access.offsets[lane], before = uintptr_t(places[lane]);
      places[lane] = (char*)(before ^ ((before ^ place) & -uintptr_t(has_lane(lanes, lane))));
    }

    if (region.space != Space::GLOBAL && region.space != Space::SHARED) continue;
    if (Race race = warp.grid.races.check(region, access, use); race.what) {
      warp.fail(instruction, race.lane, "%s, at offset %lu of %s: a race", race.what, access.offsets[race.lane],
                std::string(region.name).c_str());
    }
  }
}

}  // namespace sim
