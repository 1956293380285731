// Every element-wise formula. All threads take the same branch, so one kernel serves them all.
// Types: u8 i32 u32 i64 f32 f64

#include "packs.cuh"
#include "formulas.cuh"

// An input may be `out` itself.
KERNEL(map)(u32 code, PackedWalk<4> walk, const T* a, T a_number, const T* b, T b_number, const T* c, T c_number,
            T* out) {
  // The packs of contiguous and aligned operands need no walk and no tests.
  u64 body = (u64(a) | u64(b) | u64(c) | u64(out)) % alignof(Pack<T>) == 0 ? walk.adjacent : 0;
  FOR_EACH(i, walk.count) {
    Operands<T, PACK> operands;
    T* to = out + i * PACK;
    u32 len = PACK;
    if (i < body) {
      auto read = [=](const T* array, T number) { return array ? load_whole(array + i * PACK) : Pack<T>::repeat(number); };
      operands = {read(a, a_number), read(b, b_number), read(c, c_number)};
    } else {
      WalkedPack<4> pack(walk, i);
      operands = {pack.read(0, a, a_number), pack.read(1, b, b_number), pack.read(2, c, c_number)};
      to = out + pack.at.of[3];
      len = pack.len;
    }
    if (code < FIRST_FLOAT_CODE) number_formula(code, operands);
#if IS_FLOAT
    else float_formula(code, operands);
#endif
    if (i < body) store_whole(to, operands.a);
    else store(to, operands.a, len, walk.steps[3]);
  }
}
