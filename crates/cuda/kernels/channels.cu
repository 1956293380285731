// The passes over `[batch, channels, plane]` that batch normalisation is made of.
// Types: f32 f64

#include "lanes.cuh"
#include "packs.cuh"

// The sum of `(x - centre) * factor` over each part of a plane, or of `(x - centre)^2` if `factor` is null.
KERNEL(centred_dots)(Lanes planes, u64 channels, const T* x, const T* centres, const T* factor, T* out) {
  PartTeam team(planes);
  T centre = centres[team.lane % channels];
  f64 total = 0;
  auto product = [&](u64 i) {
    T centred = x[team.at(i)] - centre;
    return centred * operand(factor, centred, team.at(i));
  };
  team.visit(product, [&](u64, T value) { total += value; });
  total = team.sum(total);
  if (team.leads()) out[team.item] = T(total);
}

// `(x - centre) * scale + shift`, plus `term * weight` unless `term` is null.
KERNEL(centred_affine)(u64 packs, u64 channels, u64 plane, const T* x, const T* centres, const T* scales,
                       const T* shifts, const T* term, const T* weights, T* out) {
  FOR_EACH(i, packs) {
    RowPack pack(i, plane);
    u64 channel = pack.row % channels;
    Pack<T> y = load(x + pack.first, pack.len);
    UNROLL for (T& value : y.of) value = fma(value - centres[channel], scales[channel], shifts[channel]);
    if (term) {
      Pack<T> terms = load(term + pack.first, pack.len);
      UNROLL for (u32 e = 0; e < PACK; ++e) y.of[e] = fma(terms.of[e], weights[channel], y.of[e]);
    }
    store(out + pack.first, y, pack.len);
  }
}
