// One launch while it runs: its blocks in turn, and the memory that they can address.
#pragma once

#include <array>

#include "region.h"

namespace sim {

typedef std::array<unsigned, 3> Dimensions;

struct Launch {
  const Kernel* kernel;
  const Device* device;
  Dimensions blocks, threads;
  size_t dynamic_shared_bytes;
  std::vector<std::vector<char>> arguments;
};

class Grid {
 public:
  explicit Grid(Launch& launch);
  void run();

  // The variable whose window has this address, or the live allocation that has. Otherwise null.
  Region* find(Address address);

  const Launch& launch;
  const bool is_reversed = setting("SIM_REVERSE", 0);
  Races races;
  Dimensions block;
  size_t local_bytes = 0;  // of a thread

  // For barriers that count a predicate: at the coming one, and at the last.
  unsigned votes = 0, last_votes = 0;

 private:
  void run_block(std::deque<Warp>& warps);

  std::vector<Region> variables;
  std::vector<Region*> allocations;  // those found so far
  std::vector<char> shared;
};

}  // namespace sim
