// Masks of one bit an element, laid out as in ndspace-ops. A thread has the elements of one byte.
// Types: f32 f64

#include "packs.cuh"

// Stores the elements of `byte` in `y`, with 0 for each that `is_off(bit, value)`, and gives those bits.
template <class IsOff> __device__ u32 zero_some(u64 byte, u64 count, const T* x, T* y, IsOff is_off) {
  u64 first = byte * 8;
  u32 len = u32(minimum<u64>(count - first, 8)), bits = 0;
  Pack<T, 8> values = load<8>((x ? x : y) + first, len);
  UNROLL for (u32 bit = 0; bit < 8; ++bit) {
    if (!is_off(bit, values.of[bit])) continue;
    values.of[bit] = 0;
    bits |= 1 << bit;
  }
  store(y + first, values, len);
  return bits & ((1 << len) - 1);
}

// Without `x`, it works in place.
KERNEL(relu_with_mask)(u64 count, const T* x, T* y, u8* mask) {
  FOR_EACH(byte, (count + 7) / 8) mask[byte] = u8(zero_some(byte, count, x, y, [](u32, T value) { return value <= 0; }));
}

// Without `x`, it works in place.
KERNEL(zero_masked)(u64 count, const T* x, T* y, const u8* mask) {
  FOR_EACH(byte, (count + 7) / 8) zero_some(byte, count, x, y, [bits = mask[byte]](u32 bit, T) { return bits >> bit & 1; });
}
