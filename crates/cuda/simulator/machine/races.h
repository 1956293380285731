// Finds two accesses to the same bytes, of which one writes, that nothing puts in order.
//
// Blocks run one after another, and so do a block's warps between two barriers. So the time of an
// access says which block and warp made it, and only its lane has to be kept beside that.
#pragma once

#include <memory>

#include "../ptx/kernel.h"

namespace sim {

// A time, which is a multiple of TICK, plus a lane.
typedef uint32_t Stamp;
constexpr Stamp SEVERAL_LANES = LANES, TICK = 2 * LANES;

// What one instruction of a warp touches in one region.
struct Access {
  uint64_t offsets[LANES];
  Mask lanes;
  unsigned bytes;
};

// When each thing began that encloses the running warp.
struct Moment {
  Stamp launch, block, barrier, warp, warp_barrier, now;
};

// What is remembered about a region.
struct Shadow {
  // The last write, and the first of the reads that later ones do not follow.
  struct Cell {
    Stamp write, read;
  };
  struct Free {
    void operator()(Cell* cells) const { free(cells); }
  };
  std::unique_ptr<Cell[], Free> cells;
  size_t count = 0;
  unsigned era = 0;

  // Most reads of shared memory meet no write before the next barrier. So they are only listed,
  // and go into the cells if one comes.
  std::vector<std::pair<Moment, Access>> postponed;
  Stamp last_write = 0;
};

struct Region;

// An atomic counts as a read: it conflicts with plain writes, but not with its like.
enum class Use { READ, READ_ONLY_CACHE, ATOMIC, WRITE };

struct Race {
  int lane;
  const char* what = nullptr;  // null if there is none
};

class Races {
 public:
  explicit Races(const Kernel& kernel);

  void begin_block();
  void pass_barrier() { at.barrier = tick(); }
  void begin_warp() { at.warp = at.warp_barrier = tick(); }
  void pass_warp_barrier() { at.warp_barrier = tick(); }
  void pass_fence() { fence = tick(); }

  Race check(Region& region, const Access& access, Use use);

 private:
  Stamp tick();
  bool precedes(Stamp stamp, const Moment& moment, Stamp lane, bool is_shared) const;
  bool is_published(Stamp stamp) const;
  Race read(Region& region, const Access& access, const Moment& moment, Use use);
  Race write(Region& region, const Access& access);
  Race publish(Region& region, const Access& access);
  Shadow::Cell* cells(Region& region) const;
  int shift(const Region& region) const;

  const Kernel& kernel;
  Moment at = {};

  // A fence and then an atomic publish what a block did before, to later blocks that use an atomic.
  Stamp fence = 0;
  bool has_used_atomic = false;
  std::vector<std::pair<Stamp, Stamp>> published;
};

}  // namespace sim
