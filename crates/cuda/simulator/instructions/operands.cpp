// What many instructions do to their operands. Each becomes a small instruction of its own, so
// that the steps need no variants.

#include <cfenv>
#include <cmath>

#include "lanewise.h"

namespace sim {

static Step* const NARROW = step_of([](u64 a) -> u32 { return a; });
static Step* const EXTEND = step_of([](u32 a) -> u64 { return a; });
static Step* const EXTEND_SIGN = step_of([](s32 a) -> s64 { return a; });
static Step* const FLUSH = step_of([](u32 a) -> u32 { return a & 0x7f800000 ? a : a & 0x80000000; });
template <class T> static Step* const SATURATE = step_of([](T a) -> T { return a > 1 ? 1 : a > 0 ? a : 0; });

Slot Decoder::source(const Operand& operand, Type type) {
  auto adapted = [&](Step* step, Slot slot) { return emit(step, {names.temporary(type)}, {slot}).to[0]; };
  if (!operand.parts.empty()) refuse();
  if (operand.name.empty()) return names.constant(operand.number, type);
  if (Variable* variable = names.variable(operand.name))
    return names.constant(names.address_of(*variable) + operand.number, type);
  auto found = names.find_register(operand.name);
  if (!found) refuse("has an unknown name");
  if ((found->type.bits == 64) != (type.bits == 64)) return adapted(type.bits == 64 ? EXTEND : NARROW, found->slot);
  if (operand.negated) return adapted(step_of([](bool a) { return !a; }), found->slot);
  return flushes && type == TYPE<f32> ? adapted(FLUSH, found->slot) : found->slot;
}

Slot Decoder::destination(const Operand& operand, Type type) {
  if (operand.name == "_") return names.temporary(type);
  auto found = names.find_register(operand.name);
  if (!found) refuse("has an unknown name");
  Slot slot = found->slot;
  if (type.bits == 64 && found->type.bits != 64) refuse("has too narrow a register");
  if (type.bits != 64 && found->type.bits == 64) {
    slot = names.temporary(type);
    afterwards.push_back({type.kind == Type::SIGNED ? EXTEND_SIGN : EXTEND, found->slot, slot});
  }
  if (type == TYPE<f32> && flushes) afterwards.push_back({FLUSH, slot, slot});
  if (type == TYPE<f32> && take(".sat")) afterwards.push_back({SATURATE<f32>, slot, slot});
  if (type == TYPE<f64> && take(".sat")) afterwards.push_back({SATURATE<f64>, slot, slot});
  return slot;
}

void emit_on_operands(Decoder& decoder, Step* step, Type result, const Type* sources, size_t count) {
  Slot from[4] = {};
  for (size_t i = 0; i < count; ++i) from[i] = decoder.source(decoder.operand(i + 1), sources[i]);
  decoder.emit(step, {decoder.destination(decoder.operand(0), result)}, {from[0], from[1], from[2], from[3]});
}

static void with_rounding(Warp& warp, const Instruction& instruction) {
  fesetround(instruction.number);
  instruction.inner(warp, instruction);
  fesetround(FE_TONEAREST);
}

void take_rounding(Decoder& decoder) {
  decoder.take(".rn");
  for (auto [modifier, mode] : {std::pair{".rz", FE_TOWARDZERO}, {".rm", FE_DOWNWARD}, {".rp", FE_UPWARD}}) {
    if (!decoder.take(modifier)) continue;
    Instruction& last = decoder.kernel.code.back();
    last.inner = std::exchange(last.run, with_rounding);
    last.number = mode;
  }
}

}  // namespace sim
