// Adds along the middle axis of `[outer, len, inner]`.
// Types: u8 i32 u32 i64 f32 f64

// There is an index for each element. Each thread owns those of one lane that are equal modulo
// `shares`, a power of two, so the sums are in the CPU's order. A bad index adds nothing.
KERNEL(scatter_along)(u64 outer, u64 len, u64 inner, u64 picks, u32 shares, const u32* indices, const T* x, T* out,
                      Fault* fault) {
  FOR_EACH(i, outer * shares * inner) {
    u64 row = i / inner, k = i - row * inner, o = row / shares, share = row - o * shares;
    NO_UNROLL for (u64 pick = 0; pick < picks; ++pick) {
      u64 at = (o * picks + pick) * inner + k;
      u32 index = indices[at];
      if ((index & (shares - 1)) != share) continue;
      if (index >= len) {
        report(fault, Fault::BAD_SCATTER, index, at, len);
        continue;
      }
      T& sum = out[(o * len + index) * inner + k];
      sum = plus(sum, x[at]);
    }
  }
}

#if IS_FLOAT
typedef f64 Total;
#else
typedef T Total;
#endif

// Each member of a lane's team sums one stretch of it, and then runs through that stretch again
// from the total of those before.
KERNEL(cumsum)(u64 outer, u64 len, u64 inner, u32 team_size, bool reverse, const T* x, T* out) {
  __shared__ Total stretches[THREADS];
  Team team(team_size, inner > 1);
  u64 o = team.item / inner, lane = o * len * inner + (team.item - o * inner);
  u64 each = (len + team_size - 1) / team_size, first = team.member * each;
  u64 end = o < outer ? minimum(first + each, len) : 0;
  Total total = 0;
  NO_UNROLL for (u64 i = first; i < end; ++i) total = plus(total, Total(x[lane + (reverse ? len - 1 - i : i) * inner]));
  stretches[threadIdx.x] = total;
  __syncthreads();
  total = 0;
  NO_UNROLL for (u32 back = team.member; back > 0; --back) total = plus(total, stretches[threadIdx.x - back * team.spacing]);
  NO_UNROLL for (u64 i = first; i < end; ++i) {
    u64 at = lane + (reverse ? len - 1 - i : i) * inner;
    total = plus(total, Total(x[at]));
    out[at] = T(total);
  }
}
