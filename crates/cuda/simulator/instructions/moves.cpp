// mov, cvta and selp.

#include "lanewise.h"

namespace sim {

// `mov` between a register and its two halves.
template <class Whole, class Half> static bool decode_halves(Decoder& d) {
  constexpr int SHIFT = 8 * sizeof(Half);
  const Operand &to = d.operand(0), &from = d.operand(1);
  if (from.parts.size() == 2) {
    Step* join = step_of([](Half low, Half high) -> Whole { return Whole(high) << SHIFT | low; });
    d.emit(join, {d.destination(to, TYPE<Whole>)},
           {d.source(from.parts[0], TYPE<Half>), d.source(from.parts[1], TYPE<Half>)});
    return true;
  }
  if (to.parts.size() != 2) return false;
  Slot whole = d.source(from, TYPE<Whole>);
  d.emit(step_of([](Whole a) -> Half { return a; }), {d.destination(to.parts[0], TYPE<Half>)}, {whole});
  d.emit(step_of([](Whole a) -> Half { return a >> SHIFT; }), {d.destination(to.parts[1], TYPE<Half>)}, {whole});
  return true;
}

bool decode_move(Decoder& d) {
  if (d.opcode == "selp") {
    return with_type<u16, u32, u64>(as_bits(d.take_type()), [&]<class T>(T) {
      return lanewise(d, [](T a, T b, bool first) -> T { return b ^ ((a ^ b) & -T(first)); });
    });
  }
  if (d.opcode != "mov" && d.opcode != "cvta") return false;
  // All spaces share one range of addresses, so converting between them changes nothing.
  if (d.opcode == "cvta") d.take(".to"), d.take_space();
  Type type = as_bits(d.take_type());
  if (!d.operand(0).parts.empty() || !d.operand(1).parts.empty()) {
    return type.bits == 64 ? decode_halves<u64, u32>(d) : type.bits == 32 && decode_halves<u32, u16>(d);
  }
  return with_type<bool, u16, u32, u64>(type, [&]<class T>(T) { return lanewise(d, [](T a) -> T { return a; }); });
}

}  // namespace sim
