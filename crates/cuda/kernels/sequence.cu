// The row steps of attention, whose products are matmuls.
// Types: f32 f64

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
