// What the lanes of a warp tell each other: shuffles and votes.

#include "lanewise.h"

namespace sim {

enum Shuffle { UP, DOWN, BUTTERFLY, INDEX };

// The sources are the value, the distance or lane, the segment's bounds, and the members.
static void shuffle(Warp& warp, const Instruction& instruction) {
  if (!warp.meet(instruction, instruction.from[3])) return;
  Lanes<u32> values(warp, instruction.from[0]), picks(warp, instruction.from[1]), bounds(warp, instruction.from[2]),
      members(warp, instruction.from[3]);
  const int mode = instruction.number;
  u32 results[LANES];
  Mask in_range = 0;
  for (int lane = 0; lane < LANES; ++lane) {
    int pick = picks[lane] % LANES, segment = (bounds[lane] >> 8) % LANES;
    int first = lane & segment, edge = first | (bounds[lane] % LANES & ~segment);
    int from = mode == UP          ? lane - pick
               : mode == DOWN      ? lane + pick
               : mode == BUTTERFLY ? lane ^ pick
                                   : first | (pick & ~segment);
    bool is_in_range = mode == UP ? from >= edge : from <= edge;
    in_range |= Mask(is_in_range) << lane;
    if (!is_in_range) from = lane;
    // A lane that takes no part gives an undefined value, which here is NaN.
    results[lane] = has_lane(warp.active & members[lane], from) ? values[from] : ~0u;
  }
  warp.set(instruction.to[0], results);
  warp.set_predicate(instruction.to[1], in_range);
}

static bool decode_shuffle(Decoder& d) {
  int mode = d.take(".up") ? UP : d.take(".down") ? DOWN : d.take(".bfly") ? BUTTERFLY : d.take(".idx") ? INDEX : -1;
  if (mode < 0 || !d.take(".sync") || d.take_type() != TYPE<u32>) return false;
  auto source = [&](int index) { return d.source(d.operand(index), TYPE<u32>); };
  const Operand& to = d.operand(0);
  Slot value = d.destination(to.parts.empty() ? to : to.parts[0], TYPE<u32>);
  Slot in_range = d.destination(to.parts.empty() ? Operand{"_"} : to.parts[1], TYPE<bool>);
  d.emit(shuffle, {value, in_range}, {source(1), source(2), source(3), source(4)}).number = mode;
  return true;
}

// Gives each lane the members for which the predicate holds, and those for which it does not.
static void ballot(Warp& warp, const Instruction& instruction) {
  if (!warp.meet(instruction, instruction.from[1])) return;
  Mask holds = warp.predicate(instruction.from[0]), ayes[LANES], noes[LANES];
  Lanes<Mask> members(warp, instruction.from[1]);
  for (int lane = 0; lane < LANES; ++lane) {
    ayes[lane] = members[lane] & warp.active & holds;
    noes[lane] = members[lane] & warp.active & ~holds;
  }
  warp.set(instruction.to[0], ayes);
  warp.set(instruction.to[1], noes);
}

static bool decode_vote(Decoder& d) {
  Step* verdict = d.take(".ballot") ? step_of([](Mask ayes, Mask) { return ayes; })
                  : d.take(".any")  ? step_of([](Mask ayes, Mask) { return ayes != 0; })
                  : d.take(".all")  ? step_of([](Mask, Mask noes) { return noes == 0; })
                  : d.take(".uni")  ? step_of([](Mask ayes, Mask noes) { return ayes == 0 || noes == 0; })
                                    : nullptr;
  if (!verdict || !d.take(".sync")) return false;
  Slot ayes = d.names.temporary(TYPE<Mask>), noes = d.names.temporary(TYPE<Mask>);
  d.emit(ballot, {ayes, noes}, {d.source(d.operand(1), TYPE<bool>), d.source(d.operand(2), TYPE<Mask>)});
  d.emit(verdict, {d.destination(d.operand(0), d.take_type())}, {ayes, noes});
  return true;
}

bool decode_exchange(Decoder& d) {
  return d.opcode == "shfl" ? decode_shuffle(d) : d.opcode == "vote" && decode_vote(d);
}

}  // namespace sim
