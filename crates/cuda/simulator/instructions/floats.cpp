// Floating-point arithmetic.

#include <cmath>

#include "lanewise.h"

namespace sim {

// An approximation loses its last bit, so that no result can lean on the host's being better.
static f32 rough(f32 exact) { return std::bit_cast<f32>(std::bit_cast<u32>(exact) & ~1u); }
// For f64, a GPU reads and gives only the upper half.
static f64 upper_half(f64 a) { return std::bit_cast<f64>(std::bit_cast<u64>(a) >> 32 << 32); }

static bool decode_approximation(Decoder& d, f32) {
  if (d.opcode == "ex2") return lanewise(d, [](f32 a) { return rough(std::exp2(a)); });
  if (d.opcode == "lg2") return lanewise(d, [](f32 a) { return rough(std::log2(a)); });
  if (d.opcode == "sin") return lanewise(d, [](f32 a) { return rough(std::sin(a)); });
  if (d.opcode == "cos") return lanewise(d, [](f32 a) { return rough(std::cos(a)); });
  if (d.opcode == "rsqrt") return lanewise(d, [](f32 a) { return rough(1 / std::sqrt(f64(a))); });
  if (d.opcode == "div") return lanewise(d, [](f32 a, f32 b) { return rough(a / b); });
  // These are promised to within one bit, which leaves none to lose.
  if (d.opcode == "rcp") return lanewise(d, [](f32 a) { return 1 / a; });
  return d.opcode == "sqrt" && lanewise(d, [](f32 a) { return std::sqrt(a); });
}

static bool decode_approximation(Decoder& d, f64) {
  if (d.opcode == "rcp") return lanewise(d, [](f64 a) { return upper_half(1 / upper_half(a)); });
  if (d.opcode != "rsqrt") return false;
  if (d.flushes) return lanewise(d, [](f64 a) { return upper_half(1 / std::sqrt(upper_half(a))); });
  return lanewise(d, [](f64 a) { return 1 / std::sqrt(a); });
}

template <class T> static bool decode_rounded(Decoder& d) {
  if (d.opcode == "add") return lanewise(d, [](T a, T b) { return a + b; });
  if (d.opcode == "sub") return lanewise(d, [](T a, T b) { return a - b; });
  if (d.opcode == "mul") return lanewise(d, [](T a, T b) { return a * b; });
  if (d.opcode == "div") return lanewise(d, [](T a, T b) { return a / b; });
  if (d.opcode == "fma" || d.opcode == "mad") return lanewise(d, [](T a, T b, T c) { return std::fma(a, b, c); });
  if (d.opcode == "rcp") return lanewise(d, [](T a) { return 1 / a; });
  return d.opcode == "sqrt" && lanewise(d, [](T a) { return std::sqrt(a); });
}

// NaN loses, and -0 is less than +0.
template <class T>
static T least(T a, T b) {
  return (a < b) | (b != b) | ((a == b) & (std::copysign(T(1), a) < 0)) ? a : b;
}

template <class T> static bool decode_float_of(Decoder& d) {
  if (d.take(".approx") || d.take(".full")) return decode_approximation(d, T());
  if (d.opcode == "abs") return lanewise(d, [](T a) { return std::abs(a); });
  if (d.opcode == "neg") return lanewise(d, [](T a) { return -a; });
  if (d.opcode == "copysign") return lanewise(d, [](T sign, T a) { return std::copysign(a, sign); });
  if (d.opcode == "min") return lanewise(d, [](T a, T b) { return least(a, b); });
  if (d.opcode == "max") return lanewise(d, [](T a, T b) { return -least(-a, -b); });
  return decode_rounded<T>(d) && (take_rounding(d), true);
}

bool decode_float(Decoder& d, Type type) {
  return with_type<f32, f64>(type, [&]<class T>(T) { return decode_float_of<T>(d); });
}

}  // namespace sim
