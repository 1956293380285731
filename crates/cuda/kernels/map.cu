// Every element-wise formula. All threads take the same branch, so one kernel serves them all.
// Types: u8 i32 u32 i64 f32 f64

#include "formulas.cuh"

// An input may be `out` itself.
KERNEL(map)(u32 code, Walk walk, const T* a, T a_number, const T* b, T b_number, const T* c, T c_number, T* out) {
  FOR_EACH(i, walk.count) {
    Offsets at = locate(walk, i);
    T in[] = {operand(a, a_number, at.of[0]), operand(b, b_number, at.of[1]), operand(c, c_number, at.of[2])};
    T result = 0;
    number_formula(code, in, &result);
#if IS_FLOAT
    float_formula(code, in, &result);
#endif
    out[at.of[3]] = result;
  }
}
