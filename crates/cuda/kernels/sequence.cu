// Dropout, layer normalisation, and the row steps of attention, whose products are matmuls.
// Types: f32 f64

// The twin of `mix` in ndspace-ops, so that both devices draw the same mask.
__device__ inline u32 mix(u32 h) {
  h = (h ^ (h >> 16)) * 0x85ebca6bu;
  h = (h ^ (h >> 13)) * 0xc2b2ae35u;
  return h ^ (h >> 16);
}

KERNEL(dropout)(u64 count, u32 first, u32 second, u32 threshold, T scale, const T* x, T* out) {
  FOR_EACH(i, count) {
    u32 hash = mix(mix(u32(i & 0xfffff) ^ first) ^ (second + mix(u32(i >> 20))));
    out[i] = hash >= threshold ? x[i] * scale : T(0);
  }
}

struct Moments {
  // The distance from 1 to the next number, and the smallest normal number.
  static constexpr T EPSILON = sizeof(T) == 4 ? 1.1920928955078125e-7 : 2.220446049250313e-16;
  static constexpr T TINY = sizeof(T) == 4 ? 1.1754943508222875e-38 : 2.2250738585072014e-308;

  T mean, inverse_deviation;

  __device__ Moments(const Team& team, const T* row, u64 len, T eps) {
    T sum = 0, squares = 0;
    FOR_SHARE(i, team, len) sum += row[i];
    mean = team.sum(sum) / len;
    FOR_SHARE(i, team, len) squares += (row[i] - mean) * (row[i] - mean);
    T variance = team.sum(squares) / len, square = variance + eps;
    inverse_deviation = 1 / sqrt(square);
    // The twin of `is_well_conditioned` in ndspace-ops.
    bool spread = variance > mean * mean * EPSILON || mean == 0;
    if (len > 0 && !(spread && square > TINY && square < T(infinity()))) rescale(row, len, eps);
  }

  // For the rare row that is nearly constant, huge or tiny. Values are scaled by the largest and measured
  // from the first. Each thread does all of it, since the other teams of the block are not here to fold.
  __device__ void rescale(const T* row, u64 len, T eps) {
    f64 unit = TINY, shift = 0, squares = 0;
    NO_UNROLL for (u64 i = 0; i < len; ++i) unit = maximum(unit, fabs(f64(row[i])));
    f64 first = row[0] / unit;
    NO_UNROLL for (u64 i = 0; i < len; ++i) shift += row[i] / unit - first;
    shift /= len;
    NO_UNROLL for (u64 i = 0; i < len; ++i) {
      f64 centred = row[i] / unit - first - shift;
      squares += centred * centred;
    }
    mean = T(shift == 0 ? f64(row[0]) : (first + shift) * unit);
    inverse_deviation = T(1 / maximum(hypot(sqrt(squares / len) * unit, sqrt(f64(eps))), f64(TINY)));
  }

  __device__ T normalised(T x) const { return (x - mean) * inverse_deviation; }
};

KERNEL(layer_norm)(u64 rows, u64 cols, u32 team_size, T eps, const T* x, const T* weight, const T* bias, T* out) {
  Team team(team_size);
  u64 start = team.item * cols, len = team.item < rows ? cols : 0;
  Moments moments(team, x + start, len, eps);
  FOR_SHARE(i, team, len) out[start + i] = moments.normalised(x[start + i]) * weight[i] + bias[i];
}

// The weight's gradient is the sum of the rows of `terms`.
KERNEL(layer_norm_grad)(u64 rows, u64 cols, u32 team_size, T eps, const T* x, const T* weight, const T* dy, T* dx,
                        T* terms) {
  Team team(team_size);
  u64 start = team.item * cols, len = team.item < rows ? cols : 0;
  Moments moments(team, x + start, len, eps);
  T shift = 0, slope = 0;
  FOR_SHARE(i, team, len) {
    T term = dy[start + i] * moments.normalised(x[start + i]);
    terms[start + i] = term;
    shift += dy[start + i] * weight[i];
    slope += term * weight[i];
  }
  shift = team.sum(shift) / cols;
  slope = team.sum(slope) / cols;
  FOR_SHARE(i, team, len) {
    T centred = dy[start + i] * weight[i] - shift - moments.normalised(x[start + i]) * slope;
    dx[start + i] = centred * moments.inverse_deviation;
  }
}

// Turns rows of scores into weights. Each head has `queries` rows. `keep` may be null, or has a row
// for every `run` rows of scores.
KERNEL(attention_weights)(u64 rows, u64 queries, u64 keys, u32 team_size, bool causal, const bool* keep, u64 run,
                          T scale, T* scores) {
  Team team(team_size);
  u64 start = team.item * keys, len = team.item < rows ? keys : 0, kept = team.item / run * keys;
  u64 seen = causal && len > 0 ? keys - queries + 1 + team.item % queries : len;
  auto sees = [=](u64 i) { return i < seen && (!keep || keep[kept + i]); };
  T largest = -infinity(), sum = 0;
  FOR_SHARE(i, team, seen) if (sees(i)) largest = maximum(largest, scores[start + i]);
  largest = team.fold(largest, [](T a, T b) { return maximum(a, b); });
  FOR_SHARE(i, team, seen) if (sees(i)) sum += scores[start + i] = exp((scores[start + i] - largest) * scale);
  T share = 1 / team.sum(sum);
  FOR_SHARE(i, team, len) scores[start + i] = sees(i) ? scores[start + i] * share : T(0);
}

// Turns the gradient of the weights into that of the unscaled scores.
KERNEL(attention_score_grad)(u64 rows, u64 keys, u32 team_size, T scale, const T* weights, T* grads) {
  Team team(team_size);
  u64 start = team.item * keys, len = team.item < rows ? keys : 0;
  T mean = 0;
  FOR_SHARE(i, team, len) mean += weights[start + i] * grads[start + i];
  mean = team.sum(mean);
  FOR_SHARE(i, team, len) grads[start + i] = weights[start + i] * (grads[start + i] - mean) * scale;
}
