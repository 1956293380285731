// Masks of one bit an element, laid out as in ndspace-ops. A thread that writes one has a whole byte.
// Types: f32 f64

// Without `x`, it works in place.
KERNEL(relu_with_mask)(u64 count, const T* x, T* y, u8* mask) {
  const T* from = x ? x : y;
  FOR_EACH(byte, (count + 7) / 8) {
    u32 bits = 0;
    NO_UNROLL for (u64 i = byte * 8; i < minimum(byte * 8 + 8, count); ++i) {
      T value = from[i];
      bool is_off = value <= 0;
      y[i] = is_off ? T(0) : value;
      bits |= u32(is_off) << i % 8;
    }
    mask[byte] = u8(bits);
  }
}

// Without `x`, it works in place.
KERNEL(zero_masked)(u64 count, const T* x, T* y, const u8* mask) {
  const T* from = x ? x : y;
  FOR_EACH(i, count) y[i] = mask[i / 8] >> i % 8 & 1 ? T(0) : from[i];
}
