// Running sums along each lane, from its far end if `reverse`. Signed integers wrap as unsigned ones do.
// Types: u8 u32 i64 f32 f64

#include "lanes.cuh"
#include "packs.cuh"

#if IS_FLOAT
typedef f64 Total;
#else
typedef T Total;
#endif

// Gives the sum of the earlier members' `value`, and turns `value` into that of all. See `Team::fold`.
__device__ inline Total sum_before(const Team& team, Total& value) {
  __shared__ Total values[THREADS];
  u32 reach = team.spacing * team.size, apart = maximum(team.spacing, WARP);
  Total before = 0;
  NO_UNROLL for (u32 gap = team.spacing; gap < minimum(reach, WARP); gap *= 2) {
    Total other = exchange(value, gap);
    if (threadIdx.x & gap) before = plus(other, before);
    value = plus(value, other);
  }
  if (reach <= apart) return before;
  values[threadIdx.x] = value;
  __syncthreads();
  u32 first = threadIdx.x & ~(reach - apart);
  value = 0;
  NO_UNROLL for (u32 next = first; next < first + reach; next += apart) {
    if (next == threadIdx.x) before = plus(value, before);
    value = plus(value, values[next]);
  }
  __syncthreads();
  return before;
}

KERNEL(cumsum_parts)(Lanes lanes, bool reverse, const T* x, Total* totals) {
  PartTeam team(lanes, lanes.inner);
  Total total = 0;
  team.visit([&](u64 i) { return x[team.at(reverse ? lanes.len - 1 - i : i)]; },
             [&](u64, T value) { total = plus(total, Total(value)); });
  total = team.sum(total);
  if (team.leads()) totals[team.item] = total;
}

// `totals` is what `cumsum_parts` wrote, or null if the lanes are whole.
KERNEL(cumsum)(Lanes lanes, bool reverse, const T* x, const Total* totals, T* out) {
  PartTeam team(lanes, lanes.inner);
  Total carried = 0;
  if (totals) {
    FOR_SHARE(n, team, team.active ? team.part : 0) carried = plus(carried, totals[team.result_of(n)]);
    carried = team.sum(carried);
  }
  i64 step = reverse ? -i64(lanes.inner) : i64(lanes.inner);
  // All teams take as many turns, since they share the barriers.
  NO_UNROLL for (u64 done = 0; done < lanes.part_len; done += team.size * PACK) {
    u64 i = team.first + done + team.member * PACK, at = team.at(reverse ? lanes.len - 1 - i : i);
    u32 len = i < team.end ? pack_len(i, team.end) : 0;
    Pack<T> values = {};
    if (len > 0) values = load(x + at, len, step);
    Total sums[PACK], total = 0;
    UNROLL for (u32 e = 0; e < PACK; ++e) sums[e] = total = plus(total, Total(e < len ? values.of[e] : T(0)));
    Total before = plus(carried, sum_before(team, total));
    carried = plus(carried, total);
    UNROLL for (u32 e = 0; e < PACK; ++e) values.of[e] = T(plus(before, sums[e]));
    if (len > 0) store(out + at, values, len, step);
  }
}
