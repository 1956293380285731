#include <cstring>

#include "warp.h"

namespace sim {

Grid::Grid(Launch& launch) : launch(launch), races(*launch.kernel) {
  const Kernel& kernel = *launch.kernel;
  size_t shared_bytes = 0;
  auto padded = [](size_t bytes) { return (bytes + 15) / 16 * 16; };
  for (size_t i = 0; i < kernel.variables.size(); ++i) {
    Variable& variable = *kernel.variables[i];
    size_t bytes = variable.bytes ? variable.bytes : launch.dynamic_shared_bytes;
    char* data = i < launch.arguments.size() ? launch.arguments[i].data() : variable.contents.data();
    variables.push_back({variable.space, variable.name, kernel.address_of(i), bytes, data, local_bytes});
    if (variable.space == Space::LOCAL) local_bytes += padded(bytes);
    if (variable.space == Space::SHARED) shared_bytes += padded(bytes);
  }
  shared.resize(shared_bytes);
  for (Region& region : variables) {
    if (region.space == Space::SHARED) region.data = shared.data() + (shared_bytes -= padded(region.bytes));
  }
}

Region* Grid::find(Address address) {
  if (size_t index = address / Kernel::WINDOW - 1; index < variables.size()) return &variables[index];
  for (Region* region : allocations) {
    if (region->holds(address, 1)) return region;
  }
  Region* region = find_allocation(launch.device, address);
  if (region) allocations.push_back(region);
  return region;
}

void Grid::run() {
  std::deque<Warp> warps;
  auto [across, down, deep] = launch.blocks;
  uint64_t count = uint64_t(across) * down * deep;
  for (uint64_t i = 0; i < count; ++i) {
    uint64_t number = is_reversed ? count - 1 - i : i;
    block = {unsigned(number % across), unsigned(number / across % down), unsigned(number / across / down)};
    run_block(warps);
  }
}

void Grid::run_block(std::deque<Warp>& warps) {
  memset(shared.data(), POISON, shared.size());
  races.begin_block();
  unsigned threads = launch.threads[0] * launch.threads[1] * launch.threads[2], count = (threads + LANES - 1) / LANES;
  // A warp that has ended is used again, so a kernel without barriers needs only one.
  unsigned waiting = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (waiting == warps.size()) warps.emplace_back(*this, waiting);
    unsigned first = (is_reversed ? count - 1 - i : i) * LANES;
    warps[waiting].start(first, std::min<unsigned>(threads - first, LANES));
    waiting += warps[waiting].run();
  }
  while (waiting > 0) {
    if (waiting != count)
      fail("in %s, only some warps reach a barrier", std::string(launch.kernel->routine->name).c_str());
    races.pass_barrier();
    last_votes = votes, votes = 0, waiting = 0;
    for (unsigned i = 0; i < count; ++i) waiting += warps[i].run();
  }
}

}  // namespace sim
