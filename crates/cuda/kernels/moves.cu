// Kernels that only move elements, and so need one type of each size.
// Types: u8 bf16 u32 i64

#include "packs.cuh"

// With `true` for a mask, it copies `a`.
KERNEL(select)(PackedWalk<4> walk, const bool* mask, bool mask_value, const T* a, T a_number, const T* b, T b_number,
               T* out) {
  FOR_EACH(i, walk.count) {
    WalkedPack<4> pack(walk, i);
    Pack<bool> is_first = pack.read(0, mask, mask_value);
    Pack<T> first = pack.read(1, a, a_number), chosen = pack.read(2, b, b_number);
    UNROLL for (u32 e = 0; e < PACK; ++e) if (is_first.of[e]) chosen.of[e] = first.of[e];
    pack.write(out, chosen);
  }
}

// Picks from `[outer, len, inner]` along the middle axis. A bad index gives zeros.
KERNEL(gather)(u64 outer, u64 len, u64 inner, u64 picks, const u32* indices, const T* x, T* out, Fault* fault) {
  FOR_EACH(i, outer * picks * packs_in(inner)) {
    RowPack pack(i, inner);
    u64 o = pack.row / picks, pick = pack.row - o * picks;
    u32 index = indices[pick];
    Pack<T> values = {};
    if (index < len) values = load(x + (o * len + index) * inner + pack.column, pack.len);
    else report(fault, Fault::BAD_INDEX, index, pick, len);
    store(out + pack.first, values, pack.len);
  }
}

// As `gather`, with an index for each element.
KERNEL(gather_along)(u64 outer, u64 len, u64 inner, u64 picks, const u32* indices, const T* x, T* out, Fault* fault) {
  FOR_EACH(i, outer * picks * inner) {
    u64 row = i / inner;
    u32 index = indices[i];
    if (index >= len) report(fault, Fault::BAD_GATHER, index, i, len);
    out[i] = index < len ? x[(row / picks * len + index) * inner + (i - row * inner)] : T();
  }
}

KERNEL(roll)(u64 count, u64 width, u64 shift, const T* x, T* out) {
  FOR_EACH(i, count) out[i] = x[i % width < shift ? i + width - shift : i - shift];
}
