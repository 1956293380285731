// Every element-wise formula. All threads take the same branch, so one kernel serves them all.
// Types: u8 i32 u32 i64 f32 f64

#include "packs.cuh"
#include "formulas.cuh"

// An input may be `out` itself.
KERNEL(map)(u32 code, PackedWalk<4> walk, const T* a, T a_number, const T* b, T b_number, const T* c, T c_number,
            T* out) {
  FOR_EACH(i, walk.count) {
    WalkedPack<4> pack(walk, i, walk.body(a, b, c, out));
    Operands<T, PACK> operands = {pack.read(0, a, a_number), pack.read(1, b, b_number), pack.read(2, c, c_number)};
#if IS_FLOAT
    if (code >= FIRST_FLOAT_CODE) float_formula(code, operands);
    else
#endif
      number_formula(code, operands);
    pack.write(out, operands.a);
  }
}
