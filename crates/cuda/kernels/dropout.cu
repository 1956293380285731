// Dropout, whose mask is a hash of each element's position.
// Types: f32 f64

#include "packs.cuh"

// The twin of `mix` in ndspace-ops, so that both devices draw the same mask.
__device__ inline u32 mix(u32 h) {
  h = (h ^ (h >> 16)) * 0x85ebca6bu;
  h = (h ^ (h >> 13)) * 0xc2b2ae35u;
  return h ^ (h >> 16);
}

KERNEL(dropout)(u64 count, u32 first_key, u32 second_key, u32 threshold, T scale, const T* x, T* out) {
  FOR_EACH(i, packs_in(count)) {
    u64 first = i * PACK;
    u32 len = pack_len(first, count), low = u32(first & 0xfffff), high = second_key + mix(u32(first >> 20));
    Pack<T> values = load(x + first, len);
    UNROLL for (u32 e = 0; e < PACK; ++e) {
      values.of[e] = mix(mix((low + e) ^ first_key) ^ high) >= threshold ? values.of[e] * scale : T(0);
    }
    store(out + first, values, len);
  }
}
