// Logic, shifts and bit fields.

#include <algorithm>

#include "lanewise.h"

namespace sim {

template <class F> static void on_predicates(Warp& warp, const Instruction& instruction) {
  warp.set_predicate(instruction.to[0], F()(warp.predicate(instruction.from[0]), warp.predicate(instruction.from[1])));
}

// Predicates are masks already, so one operation does all lanes.
static bool decode_predicates(Decoder& d) {
  if (d.opcode == "not") return lanewise(d, [](bool a) { return !a; });
  Step* step = d.opcode == "and"   ? on_predicates<std::bit_and<>>
               : d.opcode == "or"  ? on_predicates<std::bit_or<>>
               : d.opcode == "xor" ? on_predicates<std::bit_xor<>>
                                   : nullptr;
  const Type sources[] = {TYPE<bool>, TYPE<bool>};
  return step && (emit_on_operands(d, step, TYPE<bool>, sources, 2), true);
}

template <class T> constexpr u32 BITS = 8 * sizeof(T);
static u64 low_bits(u32 count) { return count >= 64 ? ~u64(0) : (u64(1) << count) - 1; }

template <class T> static T extract(T a, u32 position, u32 length) {
  position &= 0xff, length &= 0xff;
  u32 present = position < BITS<T> ? std::min(length, BITS<T> - position) : 0;
  bool is_negative = std::is_signed_v<T> && length && (a >> std::min(position + length - 1, BITS<T> - 1) & 1);
  return (present ? a >> position & low_bits(present) : 0) | (is_negative ? ~low_bits(present) : 0);
}

template <class T> static T insert(T field, T a, u32 position, u32 length) {
  if ((position &= 0xff) >= BITS<T>) return a;
  T mask = low_bits(length & 0xff) << position;
  return (a & ~mask) | (field << position & mask);
}

// Each digit of `selectors` picks a byte, and its top bit spreads that byte's sign.
static u32 permute(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    s8 byte = (u64(high) << 32 | low) >> 8 * (selectors & 7);
    result |= u32(u8(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

template <class T> static T reverse_bits(T a) {
  T result = 0;
  for (u32 i = 0; i < BITS<T>; ++i) result = result << 1 | (a >> i & 1);
  return result;
}

static bool decode_funnel_shift(Decoder& d) {
  if (!d.take(".wrap")) return false;
  if (d.take(".l"))
    return lanewise(d, [](u32 low, u32 high, u32 n) -> u32 { return (u64(high) << 32 | low) << n % 32 >> 32; });
  return d.take(".r") && lanewise(d, [](u32 low, u32 high, u32 n) -> u32 { return (u64(high) << 32 | low) >> n % 32; });
}

template <class T> static bool decode_bits_of(Decoder& d) {
  if constexpr (sizeof(T) >= 4) {
    if (d.opcode == "bfe")
      return lanewise(d, [](T a, u32 position, u32 length) { return extract(a, position, length); });
  }
  if constexpr (std::is_signed_v<T>) {
    return d.opcode == "shr" && lanewise(d, [](T a, u32 n) -> T { return a >> std::min(n, BITS<T> - 1); });
  } else {
    if (d.opcode == "and") return lanewise(d, [](T a, T b) -> T { return a & b; });
    if (d.opcode == "or") return lanewise(d, [](T a, T b) -> T { return a | b; });
    if (d.opcode == "xor") return lanewise(d, [](T a, T b) -> T { return a ^ b; });
    if (d.opcode == "not") return lanewise(d, [](T a) -> T { return ~a; });
    if (d.opcode == "shl") return lanewise(d, [](T a, u32 n) -> T { return a << T(n) % BITS<T> & -T(n < BITS<T>); });
    if (d.opcode == "shr") return lanewise(d, [](T a, u32 n) -> T { return a >> T(n) % BITS<T> & -T(n < BITS<T>); });
    if constexpr (sizeof(T) >= 4) {
      if (d.opcode == "bfi")
        return lanewise(d, [](T field, T a, u32 at, u32 length) { return insert(field, a, at, length); });
      if (d.opcode == "popc") return lanewise(d, [](T a) -> u32 { return std::popcount(a); });
      if (d.opcode == "clz") return lanewise(d, [](T a) -> u32 { return std::countl_zero(a); });
      if (d.opcode == "brev") return lanewise(d, [](T a) { return reverse_bits(a); });
      if (d.opcode == "bfind" && d.take(".shiftamt"))
        return lanewise(d, [](T a) -> u32 { return a ? std::countl_zero(a) : -1; });
      if (d.opcode == "bfind") return lanewise(d, [](T a) -> u32 { return std::bit_width(a) - 1; });
    }
    return false;
  }
}

bool decode_bits(Decoder& d, Type type) {
  if (type == TYPE<bool>) return decode_predicates(d);
  if (d.opcode == "prmt")
    return lanewise(d, [](u32 low, u32 high, u32 selectors) { return permute(low, high, selectors); });
  if (d.opcode == "shf") return decode_funnel_shift(d);
  return with_type<u16, s16, u32, s32, u64, s64>(type, [&]<class T>(T) { return decode_bits_of<T>(d); });
}

}  // namespace sim
