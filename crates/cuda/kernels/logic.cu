// Element-wise kernels that need no arithmetic.
// Types: bool u8 i32 u32 i64 f32 f64 f16 bf16

typedef Widened<T>::Type Wide;

// Without a mask, it copies `a`.
KERNEL(select)(Walk walk, const bool* mask, bool mask_value, const T* a, T a_number, const T* b, T b_number, T* out) {
  FOR_EACH(i, walk.count) {
    Offsets at = locate(walk, i);
    bool first = operand(mask, mask_value, at.of[0]);
    out[at.of[3]] = first ? operand(a, a_number, at.of[1]) : operand(b, b_number, at.of[2]);
  }
}

// `how` is a `Comparison`.
KERNEL(compare)(u32 how, Walk walk, const T* a, T a_number, const T* b, T b_number, bool* out) {
  FOR_EACH(i, walk.count) {
    Offsets at = locate(walk, i);
    Wide x = operand(a, a_number, at.of[0]), y = operand(b, b_number, at.of[1]);
    out[i] = how == 0 ? x == y : how == 1 ? x != y : how == 2 ? x < y : x <= y;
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

// `to` is a `DType`.
KERNEL(cast)(u32 to, Walk walk, const T* a, T a_number, void* out) {
  constexpr i64 I64_MAX = 0x7fffffffffffffff;
  FOR_EACH(i, walk.count) {
    Wide x = operand(a, a_number, locate(walk, i).of[0]);
    switch (to) {
      case 0: ((bool*)out)[i] = x != Wide(0); break;
      case 1: ((u8*)out)[i] = to_integer<u8>(x, 0, 0xff); break;
      case 2: ((i32*)out)[i] = to_integer<i32>(x, -0x7fffffff - 1, 0x7fffffff); break;
      case 3: ((u32*)out)[i] = to_integer<u32>(x, 0, 0xffffffff); break;
      case 4: ((i64*)out)[i] = to_integer<i64>(x, -I64_MAX - 1, I64_MAX); break;
      case 5: ((f32*)out)[i] = f32(x); break;
      case 6: ((f64*)out)[i] = f64(x); break;
      case 7: ((f16*)out)[i] = f16(f32(x)); break;
      case 8: ((bf16*)out)[i] = bf16(f32(x)); break;
    }
  }
}
