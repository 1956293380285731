// Integer arithmetic.

#include "lanewise.h"

namespace sim {

template <class T> struct Doubled;
template <> struct Doubled<u16> { typedef u32 Type; };
template <> struct Doubled<s16> { typedef s32 Type; };
template <> struct Doubled<u32> { typedef u64 Type; };
template <> struct Doubled<s32> { typedef s64 Type; };
template <> struct Doubled<u64> { typedef unsigned __int128 Type; };
template <> struct Doubled<s64> { typedef __int128 Type; };

template <class T> static T high_product(T a, T b) { return typename Doubled<T>::Type(a) * b >> 8 * sizeof(T); }

// From two terms and a carry to a result and a carry.
template <class T, bool SUBTRACTS> static void sum_with_carry(Warp& warp, const Instruction& instruction) {
  Lanes<T> a(warp, instruction.from[0]), b(warp, instruction.from[1]);
  Lanes<bool> carry(warp, instruction.from[2]);
  T results[LANES];
  Mask carries = 0;
  for (int lane = 0; lane < LANES; ++lane) {
    typename Doubled<T>::Type sum = a[lane];
    results[lane] = sum = SUBTRACTS ? sum - b[lane] - carry[lane] : sum + b[lane] + carry[lane];
    if (sum >> 8 * sizeof(T)) carries |= LANE_BITS<>[lane];
  }
  warp.set(instruction.to[0], results);
  warp.set_predicate(instruction.to[1], carries);
}

// `addc`, `subc` and `madc` take the carry, and `.cc` sets it.
template <class T> static bool decode_carry(Decoder& d, bool takes, bool sets) {
  typedef std::make_unsigned_t<T> U;
  Slot a = d.source(d.operand(1), TYPE<T>), b = d.source(d.operand(2), TYPE<T>);
  if (d.opcode.starts_with("mad")) {
    Step* product = d.take(".lo") ? step_of([](U a, U b) -> U { return a * b; })
                    : d.take(".hi") ? step_of([](T a, T b) -> T { return high_product(a, b); })
                                    : nullptr;
    if (!product) return false;
    a = d.emit(product, {d.names.temporary(TYPE<T>)}, {a, b}).to[0];
    b = d.source(d.operand(3), TYPE<T>);
  }
  d.emit(d.opcode.starts_with("sub") ? sum_with_carry<U, true> : sum_with_carry<U, false>,
         {d.destination(d.operand(0), TYPE<T>), sets ? d.names.carry : d.names.temporary(TYPE<bool>)},
         {a, b, takes ? d.names.carry : d.names.constant(0, TYPE<bool>)});
  return true;
}

// These wrap alike with or without a sign.
template <class T> static bool decode_wrapping(Decoder& d) {
  if (d.opcode == "add") return lanewise(d, [](T a, T b) -> T { return a + b; });
  if (d.opcode == "sub") return lanewise(d, [](T a, T b) -> T { return a - b; });
  if (d.opcode == "neg") return lanewise(d, [](T a) -> T { return -a; });
  if (d.opcode == "mul" && d.take(".lo")) return lanewise(d, [](T a, T b) -> T { return a * b; });
  if (d.opcode == "mad" && d.take(".lo")) return lanewise(d, [](T a, T b, T c) -> T { return a * b + c; });
  return false;
}

template <class T> static bool decode_integer_of(Decoder& d) {
  constexpr bool SIGNED = std::is_signed_v<T>;
  if constexpr (sizeof(T) >= 4) {
    bool takes = d.opcode == "addc" || d.opcode == "subc" || d.opcode == "madc", sets = d.take(".cc");
    if (takes || sets) return decode_carry<T>(d, takes, sets);
  }
  if constexpr (sizeof(T) < 8) {
    typedef typename Doubled<T>::Type W;
    if (d.opcode == "mul" && d.take(".wide")) return lanewise(d, [](T a, T b) -> W { return W(a) * b; });
    if (d.opcode == "mad" && d.take(".wide")) return lanewise(d, [](T a, T b, W c) -> W { return W(a) * b + c; });
  }
  if constexpr (SIGNED) {
    if (d.opcode == "abs") return lanewise(d, [](T a) -> T { return a < 0 ? -a : a; });
  }
  if (d.opcode == "mul" && d.take(".hi")) return lanewise(d, [](T a, T b) -> T { return high_product(a, b); });
  if (d.opcode == "mad" && d.take(".hi")) return lanewise(d, [](T a, T b, T c) -> T { return high_product(a, b) + c; });
  if (d.opcode == "min") return lanewise(d, [](T a, T b) -> T { return a < b ? a : b; });
  if (d.opcode == "max") return lanewise(d, [](T a, T b) -> T { return a > b ? a : b; });
  // A GPU does not trap where the host would. Dividing by zero gives it an unspecified value.
  if (d.opcode == "div")
    return lanewise(d, [](T a, T b) -> T { return b == 0 ? -1 : SIGNED && b == T(-1) ? -a : a / b; });
  if (d.opcode == "rem")
    return lanewise(d, [](T a, T b) -> T { return b == 0 ? -1 : SIGNED && b == T(-1) ? 0 : a % b; });
  return decode_wrapping<std::make_unsigned_t<T>>(d);
}

bool decode_integer(Decoder& d, Type type) {
  return with_type<u16, s16, u32, s32, u64, s64>(type, [&]<class T>(T) { return decode_integer_of<T>(d); });
}

}  // namespace sim
