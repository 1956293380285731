// Comparisons and casts.
// Types: bool u8 i32 u32 i64 f32 f64 f16 bf16

#include "packs.cuh"

typedef Widened<T>::Type Wide;

enum Comparison : u32 { EQUAL, NOT_EQUAL, LESS, LESS_EQUAL };

KERNEL(compare)(u32 how, PackedWalk<3> walk, const T* a, T a_number, const T* b, T b_number, bool* out) {
  bool if_equal = how == EQUAL || how == LESS_EQUAL, if_less = how != EQUAL, otherwise = how == NOT_EQUAL;
  FOR_EACH(i, walk.count) {
    WalkedPack<3> pack(walk, i);
    Pack<T> left = pack.read(0, a, a_number), right = pack.read(1, b, b_number);
    Pack<bool> holds;
    UNROLL for (u32 e = 0; e < PACK; ++e) {
      Wide x = left.of[e], y = right.of[e];
      holds.of[e] = x == y ? if_equal : x < y ? if_less : otherwise;
    }
    pack.write(out, holds);
  }
}

// As Rust's `as`: an integer wraps, a float saturates, and NaN becomes 0.
template <class U> __device__ U to_integer(Wide x, U least, U most) {
#if IS_FLOAT
  if (x != x) return 0;
  if (x <= Wide(least)) return least;
  if (x >= Wide(most)) return most;
#endif
  return U(x);
}

// `convert` gives an element's bits, so that the types of one size share a store.
template <class Convert> __device__ void write_as(void* out, u64 at, u32 len, Pack<Wide> from, Convert convert) {
  typedef decltype(convert(Wide())) Bits;
  Pack<Bits> bits = {};
  NO_UNROLL for (u32 e = 0; e < PACK; ++e) {
    bits.push(convert(from.of[0]));
    from.push(from.of[0]);
  }
  store(static_cast<Bits*>(out) + at, bits, len);
}

enum Target : u32 { BOOL, U8, F16, BF16, I32, U32, F32, I64, F64 };

// `out` is contiguous.
KERNEL(cast)(u32 to, PackedWalk<2> walk, const T* a, void* out) {
  constexpr i64 I64_MAX = 0x7fffffffffffffff;
  FOR_EACH(i, walk.count) {
    WalkedPack<2> pack(walk, i);
    Pack<T> narrow = pack.read(0, a);
    Pack<Wide> from;
    UNROLL for (u32 e = 0; e < PACK; ++e) from.of[e] = narrow.of[e];
    u64 at = pack.at.of[1];
    if (to <= U8) {
      write_as(out, at, pack.len, from, [=](Wide x) { return to == BOOL ? u8(x != Wide(0)) : to_integer<u8>(x, 0, 0xff); });
    } else if (to <= BF16) {
      write_as(out, at, pack.len, from, [=](Wide x) { return to == F16 ? f16(f32(x)).bits : bf16(f32(x)).bits; });
    } else if (to <= F32) {
      write_as(out, at, pack.len, from, [=](Wide x) {
        if (to == F32) return __float_as_uint(f32(x));
        return to == I32 ? u32(to_integer<i32>(x, -0x7fffffff - 1, 0x7fffffff)) : to_integer<u32>(x, 0, 0xffffffff);
      });
    } else {
      write_as(out, at, pack.len, from, [=](Wide x) {
        return to == F64 ? __double_as_longlong(f64(x)) : to_integer<i64>(x, -I64_MAX - 1, I64_MAX);
      });
    }
  }
}
