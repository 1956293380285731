// 32 threads, which do each instruction together for as long as they take the same branches.
//
// Lanes that part form paths. The path that is earliest in the code runs first, so paths meet
// again where their branches join.
#pragma once

#include <bit>
#include <cstring>
#include <type_traits>

#include "grid.h"

namespace sim {

// How a register keeps a value of `T`.
template <class T> using Stored = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;

// The host's vectors can load these bits, where a shift would keep a loop scalar.
template <class T = Mask> constexpr auto LANE_BITS = [] {
  std::array<T, LANES> bits;
  for (int lane = 0; lane < LANES; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

inline bool has_lane(Mask lanes, int lane) { return (lanes & LANE_BITS<>[lane]) != 0; }

class Warp {
 public:
  // Warps of a grid that differ in `number` have registers of their own.
  Warp(Grid& grid, unsigned number);
  void start(unsigned first_thread, unsigned threads);
  // Runs all lanes up to the block's next barrier or to their end, and says if it was a barrier.
  bool run();

  // The rest is for steps.
  Grid& grid;
  Mask active;

  template <class T> Stored<T>* values(Slot slot) const { return reinterpret_cast<Stored<T>*>(registers + slot); }
  Mask& predicate(Slot slot) const { return *values<Mask>(slot); }
  char* locals() const { return registers + grid.launch.kernel->register_bytes; }

  // These change only the active lanes.
  void set_predicate(Slot slot, Mask value) const { predicate(slot) ^= (predicate(slot) ^ value) & active; }
  void set32(Slot slot, const void* values) const;
  void set64(Slot slot, const void* values) const;
  template <class T>
  void set(Slot slot, const T* values) const {
    sizeof(T) == 8 ? set64(slot, values) : set32(slot, values);
  }

  void branch(const Instruction* target);
  void exit();
  void wait_for_block(const Instruction& barrier);
  // Whether the lanes that the masks in `members` name have all come. If not, the active ones wait.
  bool meet(const Instruction& instruction, Slot members);

  [[noreturn]] void fail(const Instruction& instruction, int lane, const char* format, ...) const
      __attribute__((format(printf, 4, 5)));

 private:
  struct Path {
    const Instruction* next;
    Mask lanes;
    bool is_waiting;
  };

  void fill(const Preset& preset);
  void add(Path path);
  void leave();
  bool choose_path();

  char* registers;
  unsigned first_thread;
  Mask started, alive;

  Path running;
  const Instruction* limit;  // where another path may have its turn
  std::vector<Path> others;
  Path at_barrier;
};

}  // namespace sim
