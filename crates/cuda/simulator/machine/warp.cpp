#include "warp.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

namespace sim {

Warp::Warp(Grid& grid, unsigned number) : grid(grid) {
  // Kept between launches, since fresh pages would cost more than a small kernel does.
  struct alignas(64) Line {
    char bytes[64];
  };
  static auto* files = new std::vector<Line>[1024 / LANES];
  size_t lines = (grid.launch.kernel->register_bytes + LANES * grid.local_bytes) / sizeof(Line) + 1;
  if (files[number].size() < lines) files[number].resize(lines);
  registers = files[number][0].bytes;
  for (const Preset& constant : grid.launch.kernel->constants) fill(constant);
}

void Warp::start(unsigned first, unsigned threads) {
  first_thread = first;
  started = alive = ALL_LANES >> (LANES - threads);
  at_barrier = {grid.launch.kernel->code.data(), alive};
  for (const Preset& coordinate : grid.launch.kernel->coordinates) fill(coordinate);
  memset(locals(), POISON, LANES * grid.local_bytes);
}

void Warp::fill(const Preset& preset) {
  const Dimensions& size = grid.launch.threads;
  uint32_t* to = values<uint32_t>(preset.slot);
  auto fill_with = [=](uint32_t value) { std::fill_n(to, LANES, value); };
  switch (preset.kind) {
    case Preset::NUMBER:
      if (preset.type.kind == Type::PREDICATE) return void(*to = preset.value ? ALL_LANES : 0);
      if (preset.type.bits == 64) return void(std::fill_n(values<uint64_t>(preset.slot), LANES, preset.value));
      return fill_with(preset.value);
    case Preset::BLOCK_SIZE: return fill_with(size[preset.value]);
    case Preset::BLOCK: return fill_with(grid.block[preset.value]);
    case Preset::GRID_SIZE: return fill_with(grid.launch.blocks[preset.value]);
    case Preset::LANE:
      for (int lane = 0; lane < LANES; ++lane) to[lane] = lane;
      return;
    case Preset::THREAD:
      Dimensions thread = {first_thread % size[0], first_thread / size[0] % size[1], first_thread / size[0] / size[1]};
      for (int lane = 0; lane < LANES; ++lane) {
        to[lane] = thread[preset.value];
        for (int axis = 0; axis < 3 && ++thread[axis] == size[axis]; ++axis) thread[axis] = 0;
      }
  }
}

bool Warp::run() {
  grid.races.begin_warp();
  others.assign(1, at_barrier);
  at_barrier = {};
  while (choose_path()) {
    while (running.next < limit) {
      const Instruction& instruction = *running.next++;
      active = running.lanes & (predicate(instruction.guard) ^ instruction.flip);
      if (active) instruction.run(*this, instruction);
    }
    if (running.lanes) add(running);
  }
  if (!others.empty()) {
    fail(*others[0].next, std::countr_zero(others[0].lanes), "waits for lanes in its mask that never come");
  }
  if (at_barrier.lanes && at_barrier.lanes != started) {
    fail(at_barrier.next[-1], std::countr_zero(started & ~at_barrier.lanes), "does not reach a barrier that others do");
  }
  return at_barrier.lanes;
}

bool Warp::choose_path() {
  Path* first = nullptr;
  for (Path& path : others) {
    if (!path.is_waiting && (!first || path.next < first->next)) first = &path;
  }
  if (!first) return false;
  running = *first;
  *first = others.back(), others.pop_back();
  const std::vector<Instruction>& code = grid.launch.kernel->code;
  limit = code.data() + code.size();
  for (Path& path : others) {
    if (!path.is_waiting) limit = std::min(limit, path.next);
  }
  return true;
}

// Lanes that join a waiting path make it try again.
void Warp::add(Path path) {
  for (Path& other : others) {
    if (other.next == path.next) return void(other = {path.next, other.lanes | path.lanes});
  }
  others.push_back(path);
}

// Takes the active lanes out of the running path, and ends its turn.
void Warp::leave() {
  running.lanes &= ~active;
  limit = running.next;
}

void Warp::branch(const Instruction* target) {
  if (active == running.lanes) return void(running.next = target);
  add({target, active});
  leave();
}

void Warp::exit() {
  alive &= ~active;
  for (Path& path : others) path.is_waiting = false;
  leave();
}

void Warp::wait_for_block(const Instruction& barrier) {
  if (at_barrier.lanes && at_barrier.next != running.next) {
    fail(barrier, std::countr_zero(active), "is at another barrier than the rest of its warp");
  }
  at_barrier = {running.next, at_barrier.lanes | active};
  leave();
}

bool Warp::meet(const Instruction& instruction, Slot members) {
  const Mask* masks = values<Mask>(members);
  Mask needed = 0, outsiders = 0;
  for (int lane = 0; lane < LANES; ++lane) {
    needed |= masks[lane] & -Mask(has_lane(active, lane));
    outsiders |= ~masks[lane] & LANE_BITS<>[lane];
  }
  if (outsiders & active) fail(instruction, std::countr_zero(outsiders & active), "is not in its own mask");
  if ((needed & alive & ~active) == 0) return true;
  add({&instruction, active, true});
  return leave(), false;
}

template <class T> static void blend(T* __restrict to, const T* __restrict from, Mask lanes) {
  if (lanes == ALL_LANES) return void(memcpy(to, from, LANES * sizeof(T)));
  for (int lane = 0; lane < LANES; ++lane) to[lane] ^= (to[lane] ^ from[lane]) & -T(has_lane(lanes, lane));
}

void Warp::set32(Slot slot, const void* from) const { blend(values<uint32_t>(slot), (const uint32_t*)from, active); }
void Warp::set64(Slot slot, const void* from) const { blend(values<uint64_t>(slot), (const uint64_t*)from, active); }

void Warp::fail(const Instruction& instruction, int lane, const char* format, ...) const {
  char what[512];
  va_list values;
  va_start(values, format);
  vsnprintf(what, sizeof what, format, values);
  va_end(values);
  sim::fail("in %s, at `%s`, thread %u of block (%u, %u, %u) %s",
            std::string(grid.launch.kernel->routine->name).c_str(), std::string(instruction.text).c_str(),
            first_thread + lane, grid.block[0], grid.block[1], grid.block[2], what);
}

}  // namespace sim
