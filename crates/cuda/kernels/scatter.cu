// Adds into `[outer, len, inner]` along the middle axis.
// Types: u8 i32 u32 i64 f32 f64

// Each thread owns the indices that are equal modulo `shares`, a power of two. So there are no
// atomics, and the sums are in the CPU's order. A bad index adds nothing.
KERNEL(scatter_add)(u64 outer, u64 len, u64 inner, u64 picks, u32 shares, const u32* indices, const T* x, T* out,
                    Fault* fault) {
  FOR_EACH(i, outer * shares * inner) {
    u64 row = i / inner, k = i - row * inner, o = row / shares, share = row - o * shares;
    NO_UNROLL for (u64 pick = 0; pick < picks; ++pick) {
      u32 index = indices[pick];
      if ((index & (shares - 1)) != share) continue;
      if (index >= len) {
        report(fault, Fault::BAD_INDEX, index, pick, len);
        continue;
      }
      T& sum = out[(o * len + index) * inner + k];
      sum = plus(sum, x[(o * picks + pick) * inner + k]);
    }
  }
}
