// Branches, barriers and fences.

#include "lanewise.h"

namespace sim {

static void branch(Warp& warp, const Instruction& instruction) { warp.branch(&instruction + instruction.number); }
static void end_thread(Warp& warp, const Instruction&) { warp.exit(); }
static void barrier(Warp& warp, const Instruction& instruction) { warp.wait_for_block(instruction); }
static void fence(Warp& warp, const Instruction&) { warp.grid.races.pass_fence(); }
static void trap(Warp& warp, const Instruction& instruction) {
  warp.fail(instruction, std::countr_zero(warp.active), "traps");
}

static void warp_barrier(Warp& warp, const Instruction& instruction) {
  if (warp.meet(instruction, instruction.from[0])) warp.grid.races.pass_warp_barrier();
}

static void cast_votes(Warp& warp, const Instruction& instruction) {
  warp.grid.votes += std::popcount(warp.predicate(instruction.from[0]) & warp.active);
}

static void count_votes(Warp& warp, const Instruction& instruction) {
  u32 counts[LANES];
  for (u32& count : counts) count = warp.grid.last_votes;
  warp.set(instruction.to[0], counts);
}

// `__syncthreads_count`, `_or` and `_and`. The last counts the votes against.
static bool decode_voting_barrier(Decoder& d) {
  bool counts = d.take(".popc"), needs_all = d.take(".and");
  if (!counts && !needs_all && !d.take(".or")) return false;
  Operand vote = d.operand(2);
  vote.negated ^= needs_all;
  d.emit(cast_votes, {}, {d.source(vote, TYPE<bool>)});
  d.emit(barrier);
  Slot result = d.destination(d.operand(0), d.take_type()), count = counts ? result : d.names.temporary(TYPE<u32>);
  d.emit(count_votes, {count});
  Step* verdict = needs_all ? step_of([](u32 n) { return n == 0; }) : step_of([](u32 n) { return n != 0; });
  if (!counts) d.emit(verdict, {result}, {count});
  return true;
}

static bool decode_barrier(Decoder& d) {
  if (d.take(".warp")) return d.take(".sync") && (d.emit(warp_barrier, {}, {d.source(d.operand(0), TYPE<u32>)}), true);
  d.take(".aligned");
  if (d.take(".red")) return decode_voting_barrier(d);
  // Only the one barrier of the whole block.
  if (!d.take(".sync") || !d.operand(0).name.empty() || d.operand(0).number != 0) return false;
  if (!ignores("__syncthreads")) d.emit(barrier);
  return true;
}

static bool decode_fence(Decoder& d) {
  d.take(".sc"), d.take(".acq_rel");
  // Within a block, only barriers are taken to order anything.
  if (d.take(".cta")) return true;
  return (d.take(".gl") || d.take(".gpu") || d.take(".sys")) && (d.emit(fence), true);
}

bool decode_control(Decoder& d) {
  if (d.opcode == "bar" || d.opcode == "barrier") return decode_barrier(d);
  if (d.opcode == "membar" || d.opcode == "fence") return decode_fence(d);
  if (d.opcode == "trap") return d.emit(trap), true;
  if (d.opcode != "bra" && d.opcode != "ret" && d.opcode != "exit") return false;
  d.take(".uni");
  if (d.opcode == "exit" || (d.opcode == "ret" && !d.is_called())) return d.emit(end_thread), true;
  d.emit(branch);
  d.names.jump_to(d.opcode == "ret" ? Decoder::RETURN : d.operand(0).name);
  return true;
}

}  // namespace sim
