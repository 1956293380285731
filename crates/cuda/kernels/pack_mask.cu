// From `bool`s to the masks of bit_mask.cu, and back.
// Types: bool

KERNEL(pack_mask)(u64 count, const T* values, u8* mask) {
  FOR_EACH(byte, (count + 7) / 8) {
    u32 bits = 0;
    NO_UNROLL for (u64 i = byte * 8; i < minimum(byte * 8 + 8, count); ++i) bits |= u32(values[i]) << i % 8;
    mask[byte] = u8(bits);
  }
}

KERNEL(unpack_mask)(u64 count, const u8* mask, T* values) {
  FOR_EACH(i, count) values[i] = mask[i / 8] >> i % 8 & 1;
}
