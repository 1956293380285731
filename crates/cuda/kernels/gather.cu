// Picks from `[outer, len, inner]` along the middle axis.
// Types: bool u8 i32 u32 i64 f32 f64 f16 bf16

// A bad index gives zeros.
KERNEL(gather)(u64 outer, u64 len, u64 inner, u64 picks, const u32* indices, const T* x, T* out, Fault* fault) {
  FOR_EACH(i, outer * picks * inner) {
    u64 row = i / inner, o = row / picks, pick = row - o * picks;
    u32 index = indices[pick];
    if (index >= len) report(fault, Fault::BAD_INDEX, index, pick, len);
    out[i] = index < len ? x[(o * len + index) * inner + (i - row * inner)] : T(0);
  }
}
