// cvt.

#include <algorithm>
#include <cmath>

#include "lanewise.h"

namespace sim {

// A 16-bit float with this many bits after the point.
template <int FRACTION> struct Half {
  static constexpr int BIAS = (1 << (14 - FRACTION)) - 1, INFINITE = 0x7fff >> FRACTION << FRACTION;

  static u16 nearest(f64 value) {
    if (value != value) return 0x7fff;
    f64 size = std::min(std::abs(value), 0x1p128);
    int exponent = std::max(std::ilogb(size), 1 - BIAS);
    // The leading one, and any carry out of the rounding, add to the exponent.
    int bits = ((exponent + BIAS - 1) << FRACTION) + int(std::nearbyint(std::ldexp(size, FRACTION - exponent)));
    return std::signbit(value) << 15 | std::min(bits, INFINITE);
  }

  static f32 widen(u16 bits) {
    u32 size = bits & 0x7fff, moved = size << (23 - FRACTION);
    f32 rescale = std::bit_cast<f32>(u32(2 * 127 - BIAS) << 23);
    f32 value = size >= INFINITE ? std::bit_cast<f32>(moved | 0x7f800000) : std::bit_cast<f32>(moved) * rescale;
    return bits >> 15 ? -value : value;
  }
};

// Floats saturate. NaN gives 0, or only the top bit where either type has 64.
template <class To, class From> static To convert(From a) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    typedef std::numeric_limits<To> Limits;
    if (a != a) return sizeof(To) == 8 || sizeof(From) == 8 ? To(1) << (8 * sizeof(To) - 1) : 0;
    if (a <= From(Limits::min())) return Limits::min();
    if (a >= From(Limits::max())) return Limits::max();
  }
  return To(a);
}

template <class T> static Step* take_rounding_to_whole(Decoder& d) {
  if (d.take(".rni")) return step_of([](T a) { return std::nearbyint(a); });
  if (d.take(".rzi")) return step_of([](T a) { return std::trunc(a); });
  if (d.take(".rmi")) return step_of([](T a) { return std::floor(a); });
  return d.take(".rpi") ? step_of([](T a) { return std::ceil(a); }) : nullptr;
}

static Step* conversion(Type to, Type from) {
  Step* step = nullptr;
  auto with_number = [](Type type, auto body) {
    return with_type<u8, s8, u16, s16, u32, s32, u64, s64, f32, f64>(type, body);
  };
  with_number(to, [&]<class To>(To) {
    return with_number(from, [&]<class From>(From) { return step = step_of([](From a) { return convert<To>(a); }); });
  });
  return step;
}

bool decode_conversion(Decoder& d) {
  if (d.opcode != "cvt") return false;
  const Type F16 = {Type::FLOAT, 16}, BF16 = {Type::BRAIN_FLOAT, 16};
  Type to = d.take_type(), from = d.take_type();
  Slot value = d.source(d.operand(1), from);
  auto pass_through = [&](Step* step, Type result) {
    if (!step) d.refuse();
    value = d.emit(step, {d.names.temporary(result)}, {value}).to[0], from = result;
  };

  if (from == F16) pass_through(step_of([](u16 a) { return Half<10>::widen(a); }), TYPE<f32>);
  if (from == BF16) pass_through(step_of([](u16 a) { return Half<7>::widen(a); }), TYPE<f32>);
  if (from.kind == Type::FLOAT) {
    Step* whole = from.bits == 32 ? take_rounding_to_whole<f32>(d) : take_rounding_to_whole<f64>(d);
    if (whole) pass_through(whole, from);
  }
  if (to == F16 || to == BF16) {
    d.take(".rn");
    pass_through(conversion(TYPE<f64>, from), TYPE<f64>);
    Step* step = to == F16 ? step_of([](f64 a) { return Half<10>::nearest(a); })
                           : step_of([](f64 a) { return Half<7>::nearest(a); });
    return d.emit(step, {d.destination(d.operand(0), to)}, {value}), true;
  }
  Step* step = conversion(to, from);
  if (!step) return false;
  d.emit(step, {d.destination(d.operand(0), to)}, {value});
  return take_rounding(d), true;
}

}  // namespace sim
