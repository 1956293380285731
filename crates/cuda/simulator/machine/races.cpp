#include <algorithm>
#include <bit>

#include "region.h"

namespace sim {

// Time runs on between launches, so that old stamps need no clearing. Before it can overflow it
// starts again in a new era.
static Stamp clock;
static unsigned era;

Races::Races(const Kernel& kernel) : kernel(kernel) {
  if (clock >> 30) clock = 0, ++era;
  at.launch = tick();
}

Stamp Races::tick() {
  if ((clock += TICK) == 0) fail("a launch of %s is too long to check", std::string(kernel.routine->name).c_str());
  return at.now = clock;
}

void Races::begin_block() {
  at.block = at.barrier = tick();
  fence = 0, has_used_atomic = false;
}

inline bool Races::precedes(Stamp stamp, const Moment& moment, Stamp lane, bool is_shared) const {
  if (stamp >= moment.warp) return stamp < moment.warp_barrier || stamp % TICK == lane;
  if (stamp >= moment.block) return stamp < moment.barrier;
  return is_shared || stamp < moment.launch || (has_used_atomic && is_published(stamp));
}

bool Races::is_published(Stamp stamp) const {
  auto after = std::partition_point(published.begin(), published.end(), [=](auto span) { return span.first <= stamp; });
  return after != published.begin() && stamp < after[-1].second;
}

int Races::shift(const Region& region) const {
  return std::countr_zero(region.space == Space::SHARED ? kernel.narrowest_shared_store
                                                        : kernel.narrowest_global_store);
}

Shadow::Cell* Races::cells(Region& region) const {
  Shadow& shadow = region.shadow;
  size_t count = (region.bytes >> shift(region)) + 1;
  if (shadow.count < count || shadow.era != era) {
    shadow.cells.reset(static_cast<Shadow::Cell*>(calloc(count, sizeof(Shadow::Cell))));
    if (!shadow.cells) fail("the host is out of memory");
    shadow.count = count, shadow.era = era;
  }
  return shadow.cells.get();
}

Race Races::read(Region& region, const Access& access, const Moment& when, Use use) {
  // Copies stay in the host's registers while the cells change.
  const Moment moment = when;
  const bool is_shared = region.space == Space::SHARED;
  const int bits = shift(region), width = std::max(access.bytes >> bits, 1u);
  Shadow::Cell* all = cells(region);
  for (Mask left = access.lanes; left; left &= left - 1) {
    int lane = std::countr_zero(left);
    for (Shadow::Cell *cell = all + (access.offsets[lane] >> bits), *end = cell + width; cell < end; ++cell) {
      if (cell->write >= moment.launch) {
        if (!precedes(cell->write, moment, lane, is_shared)) return {lane, "reads what another thread wrote"};
        if (use == Use::READ_ONLY_CACHE) return {lane, "reads through the read-only cache what this launch wrote"};
      }
      cell->read = precedes(cell->read, moment, lane, is_shared) ? moment.now + lane : cell->read | SEVERAL_LANES;
    }
  }
  return {};
}

Race Races::write(Region& region, const Access& access) {
  const Moment moment = at;
  const bool is_shared = region.space == Space::SHARED;
  const int bits = shift(region), width = access.bytes >> bits;
  Shadow::Cell* all = cells(region);
  for (Mask left = access.lanes; left; left &= left - 1) {
    int lane = std::countr_zero(left);
    for (Shadow::Cell *cell = all + (access.offsets[lane] >> bits), *end = cell + width; cell < end; ++cell) {
      if (!precedes(cell->write, moment, lane, is_shared)) return {lane, "overwrites what another thread wrote"};
      if (!precedes(cell->read, moment, lane, is_shared)) return {lane, "overwrites what another thread read"};
      cell->write = moment.now + lane;
    }
  }
  return {};
}

// An atomic after a fence. It is published too, so that the last block may reset its counter.
Race Races::publish(Region& region, const Access& access) {
  while (!published.empty() && published.back().first >= at.block && published.back().first < fence)
    published.pop_back();
  if (published.empty() || published.back().first < at.block) published.push_back({at.block, fence});
  Stamp time = tick();
  published.push_back({time, time + TICK});
  Race race = read(region, access, at, Use::ATOMIC);
  return tick(), race;
}

Race Races::check(Region& region, const Access& access, Use use) {
  if (region.space == Space::SHARED) {
    auto& postponed = region.shadow.postponed;
    if (!postponed.empty() && postponed[0].first.barrier != at.barrier) postponed.clear();
    if (use != Use::WRITE && region.shadow.last_write < at.barrier) return postponed.emplace_back(at, access), Race{};
    for (auto& [moment, earlier] : postponed) read(region, earlier, moment, Use::READ);
    postponed.clear();
    if (use == Use::WRITE) region.shadow.last_write = at.now;
  } else if (use == Use::ATOMIC) {
    has_used_atomic = true;
    if (fence) return publish(region, access);
  }
  return use == Use::WRITE ? write(region, access) : read(region, access, at, use);
}

}  // namespace sim
