// The passes over `[batch, channels, plane]` that batch normalisation is made of.
// Types: f32 f64

// Each plane's sum of `(x - centre) * factor`, or of `(x - centre)^2` if `factor` is null.
KERNEL(centred_dots)(u64 planes, u64 channels, u64 plane, u32 team_size, const T* x, const T* centres,
                     const T* factor, T* out) {
  Team team(team_size);
  bool active = team.item < planes;
  f64 total = 0;
  if (active) {
    T centre = centres[team.item % channels];
    FOR_SHARE(i, team, plane) {
      T centred = x[team.item * plane + i] - centre;
      total += centred * operand(factor, centred, team.item * plane + i);
    }
  }
  total = team.sum(total);
  if (active && team.member == 0) out[team.item] = T(total);
}

// `(x - centre) * scale + shift`, plus `term * weight` unless `term` is null.
KERNEL(centred_affine)(u64 count, u64 channels, u64 plane, const T* x, const T* centres, const T* scales,
                       const T* shifts, const T* term, const T* weights, T* out) {
  FOR_EACH(i, count) {
    u64 channel = i / plane % channels;
    T y = fma(x[i] - centres[channel], scales[channel], shifts[channel]);
    out[i] = term ? fma(term[i], weights[channel], y) : y;
  }
}
