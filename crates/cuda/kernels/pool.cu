// Max and average pooling, and their gradients. The window is not dilated.
// Types: f32 f64

// `Window` of ndspace-ops, then the size of its output. Each pair is {down, across}.
struct Window {
  u64 input[2], kernel[2], stride[2], padding[2], dilation[2], output[2];

  __device__ u64 pixels() const { return input[0] * input[1]; }
  __device__ u64 taps() const { return kernel[0] * kernel[1]; }
  __device__ u64 places() const { return output[0] * output[1]; }

  // The first pixel of the window at `place`. In the padding it wraps around.
  __device__ u64 corner(u32 axis, u64 place) const { return place * stride[axis] - padding[axis]; }
};

// Takes the innermost index, along an axis of `len`, off a row-major position.
__device__ inline u64 peel(u64& position, u64 len) {
  u64 index = position % len;
  position /= len;
  return index;
}

struct Span { u64 start, end; };

// The pixels that the window at `place` covers.
__device__ inline Span covered(const Window& w, u32 axis, u64 place) {
  i64 start = w.corner(axis, place);
  return {u64(maximum<i64>(start, 0)), minimum<u64>(start + w.kernel[axis], w.input[axis])};
}

// The places whose windows cover `pixel`.
__device__ inline Span covering(const Window& w, u32 axis, u64 pixel) {
  u64 at = pixel + w.padding[axis];
  u64 start = at < w.kernel[axis] ? 0 : (at - w.kernel[axis]) / w.stride[axis] + 1;
  return {start, minimum<u64>(at / w.stride[axis] + 1, w.output[axis])};
}

// A mean over a window, which is exact if all its values are equal.
struct Average {
  T sum = 0, first = 0;
  u64 repeats = 0;

  __device__ void add(T value) {
    if (repeats == 0) first = value;
    repeats += value == first;
    sum += value;
  }

  __device__ T over(u64 taps) const { return repeats == taps ? first : sum / T(taps); }
};

// The twin of `Window::winner_bytes` in ndspace-ops: a winner is a tap in one byte, or a pixel in four.
__device__ inline bool counts_taps(const Window& w) { return w.taps() <= 256; }

// What stands for the pixel at `row` and `col` as the winner of the window at `down` and `across`.
__device__ inline u32 winner_at(const Window& w, u64 down, u64 across, u64 row, u64 col) {
  if (!counts_taps(w)) return u32(row * w.input[1] + col);
  return u32((row - w.corner(0, down)) * w.kernel[1] + col - w.corner(1, across));
}

__device__ inline u32 read_winner(const Window& w, const u8* winners, u64 at) {
  if (counts_taps(w)) return winners[at];
  const u8* bytes = winners + 4 * at;
  return bytes[0] | u32(bytes[1]) << 8 | u32(bytes[2]) << 16 | u32(bytes[3]) << 24;
}

// The mean of each window, or else its last NaN or first largest value. `winners` may be null.
KERNEL(pool2d)(u64 count, Window w, bool mean, const T* x, T* y, u8* winners) {
  FOR_EACH(i, count) {
    u64 plane = i, across = peel(plane, w.output[1]), down = peel(plane, w.output[0]);
    Span rows = covered(w, 0, down), cols = covered(w, 1, across);
    Average values;
    T best = T(-infinity());
    u64 best_row = rows.start, best_col = cols.start;
    NO_UNROLL for (u64 row = rows.start; row < rows.end; ++row) {
      NO_UNROLL for (u64 col = cols.start; col < cols.end; ++col) {
        T value = x[plane * w.pixels() + row * w.input[1] + col];
        values.add(value);
        if (value > best || value != value) best = value, best_row = row, best_col = col;
      }
    }
    y[i] = mean ? values.over(w.taps()) : best;
    if (!winners) continue;
    u32 winner = winner_at(w, down, across, best_row, best_col), bytes = counts_taps(w) ? 1 : 4;
    NO_UNROLL for (u32 n = 0; n < bytes; ++n) winners[i * bytes + n] = u8(winner >> 8 * n);
  }
}

// Of the maximum, or of the mean if `winners` is null. Each pixel gathers, so there are no atomics.
KERNEL(pool2d_grad)(u64 count, Window w, const T* dy, const u8* winners, T* dx) {
  FOR_EACH(i, count) {
    u64 plane = i, pixel = peel(plane, w.pixels());
    u64 row = pixel / w.input[1], col = pixel % w.input[1];
    Span downs = covering(w, 0, row), acrosses = covering(w, 1, col);
    Average values;
    NO_UNROLL for (u64 down = downs.start; down < downs.end; ++down) {
      NO_UNROLL for (u64 across = acrosses.start; across < acrosses.end; ++across) {
        u64 at = plane * w.places() + down * w.output[1] + across;
        if (!winners || read_winner(w, winners, at) == winner_at(w, down, across, row, col)) values.add(dy[at]);
      }
    }
    dx[i] = winners ? values.sum : values.over(w.taps());
  }
}
