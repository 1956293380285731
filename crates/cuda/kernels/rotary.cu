// Rotary position embeddings.
// Types: f32 f64

// `rows` finds the start of each row of `x`, and those of its cosines and sines.
KERNEL(rotary)(WalkOf<3> rows, u64 half, T direction, const T* x, const T* cosines, const T* sines, T* out) {
  FOR_EACH(i, rows.count * half) {
    u64 row = i / half;
    i64 k = i - row * half;
    OffsetsOf<3> at = locate(rows, row);
    const T* pair = x + at.of[0] + k;
    T a = pair[0], b = pair[half], cosine = cosines[at.of[1] + k], sine = sines[at.of[2] + k] * direction;
    out[i + row * half] = a * cosine - b * sine;
    out[i + row * half + half] = b * cosine + a * sine;
  }
}
