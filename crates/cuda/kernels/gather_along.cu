// Moves elements along the middle axis of `[outer, len, inner]`.
// Types: bool u8 i32 u32 i64 f32 f64 f16 bf16

// There is an index for each element. A bad one gives zero.
KERNEL(gather_along)(u64 outer, u64 len, u64 inner, u64 picks, const u32* indices, const T* x, T* out, Fault* fault) {
  FOR_EACH(i, outer * picks * inner) {
    u64 row = i / inner;
    u32 index = indices[i];
    if (index >= len) report(fault, Fault::BAD_GATHER, index, i, len);
    out[i] = index < len ? x[(row / picks * len + index) * inner + (i - row * inner)] : T(0);
  }
}

KERNEL(roll)(u64 count, u64 width, u64 shift, const T* x, T* out) {
  FOR_EACH(i, count) out[i] = x[i % width < shift ? i + width - shift : i - shift];
}
