// An entry point, decoded so that running it needs no look-up by name.
#pragma once

#include "../simulator.h"
#include "syntax.h"

namespace sim {

constexpr int LANES = 32;
// A bit for each lane of a warp.
typedef uint32_t Mask;
constexpr Mask ALL_LANES = ~0u;

// Where a register lies among a warp's. A predicate is one `Mask`. Any other has a value for each
// lane, of 64 bits or else extended to 32.
typedef uint32_t Slot;

class Warp;
struct Instruction;
// Does an instruction for all the active lanes of a warp.
typedef void Step(Warp&, const Instruction&);

struct Instruction {
  Step* run;
  Slot guard;
  Mask flip;  // all set if the guard is negated
  Slot to[4], from[5];
  int64_t number;  // a branch's distance, an address's offset, or a mode
  Space space;
  uint8_t count;  // of a vector's elements
  Step* inner;    // the step that a change of rounding wraps
  Text text;
};

// A register that is filled before a warp starts.
struct Preset {
  enum Kind { NUMBER, THREAD, BLOCK_SIZE, BLOCK, GRID_SIZE, LANE } kind;
  uint64_t value;  // the number, or the axis
  Type type;
  Slot slot;
};

struct Kernel {
  Routine* routine;
  std::vector<Instruction> code;
  std::vector<Preset> constants, coordinates;
  size_t register_bytes = 0;

  // The parameters come first. Each variable has a window of addresses to itself, whatever its
  // space, so that an overrun reaches no other. It is aligned no better than it asks to be.
  std::vector<Variable*> variables;
  static constexpr Address WINDOW = 1 << 20;
  Address address_of(size_t variable) const { return (variable + 1) * WINDOW + variables[variable]->alignment; }

  // In bytes. Races need not be tracked more finely.
  size_t narrowest_shared_store = 16, narrowest_global_store = 16;
};

Kernel decode(Module& module, Routine& entry);

}  // namespace sim
