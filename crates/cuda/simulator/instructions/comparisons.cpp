// setp.

#include "lanewise.h"

namespace sim {

template <class T> static bool decode_comparison_of(Decoder& d) {
  if (d.take(".eq")) return lanewise(d, [](T a, T b) { return a == b; });
  if (d.take(".lt")) return lanewise(d, [](T a, T b) { return a < b; });
  if (d.take(".le")) return lanewise(d, [](T a, T b) { return a <= b; });
  if (d.take(".gt")) return lanewise(d, [](T a, T b) { return a > b; });
  if (d.take(".ge")) return lanewise(d, [](T a, T b) { return a >= b; });
  if constexpr (std::is_integral_v<T>) {
    return d.take(".ne") && lanewise(d, [](T a, T b) { return a != b; });
  } else {
    if (d.take(".ne")) return lanewise(d, [](T a, T b) -> bool { return (a < b) | (a > b); });
    if (d.take(".num")) return lanewise(d, [](T a, T b) -> bool { return (a == a) & (b == b); });
    // The rest hold for NaN.
    if (d.take(".nan")) return lanewise(d, [](T a, T b) -> bool { return (a != a) | (b != b); });
    if (d.take(".equ")) return lanewise(d, [](T a, T b) { return !((a < b) | (a > b)); });
    if (d.take(".neu")) return lanewise(d, [](T a, T b) { return a != b; });
    if (d.take(".ltu")) return lanewise(d, [](T a, T b) { return !(a >= b); });
    if (d.take(".leu")) return lanewise(d, [](T a, T b) { return !(a > b); });
    if (d.take(".gtu")) return lanewise(d, [](T a, T b) { return !(a <= b); });
    return d.take(".geu") && lanewise(d, [](T a, T b) { return !(a < b); });
  }
}

bool decode_comparison(Decoder& d) {
  return d.opcode == "setp" && with_type<u16, s16, u32, s32, u64, s64, f32, f64>(
                                   d.take_type(), [&]<class T>(T) { return decode_comparison_of<T>(d); });
}

}  // namespace sim
