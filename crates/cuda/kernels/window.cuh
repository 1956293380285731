// `Window` of ndspace-ops, then the size of its output. Each pair is {down, across}.
struct Window {
  u64 input[2], kernel[2], stride[2], padding[2], dilation[2], output[2];

  __device__ u64 pixels() const { return input[0] * input[1]; }
  __device__ u64 taps() const { return kernel[0] * kernel[1]; }
  __device__ u64 places() const { return output[0] * output[1]; }

  // The pixel that `tap` reads from `place`. In the padding it is at least `input[axis]`.
  __device__ u64 pixel(u32 axis, u64 place, u64 tap) const {
    return place * stride[axis] + tap * dilation[axis] - padding[axis];
  }

  // The place from which `tap` reads `pixel`. If there is none, it is at least `output[axis]`.
  __device__ u64 place(u32 axis, u64 pixel, u64 tap) const {
    u64 distance = pixel + padding[axis] - tap * dilation[axis];
    if (stride[axis] == 1) return distance;
    return i64(distance) >= 0 && distance % stride[axis] == 0 ? distance / stride[axis] : output[axis];
  }
};

// Takes the innermost index, along an axis of `len`, off a row-major position.
__device__ inline u64 peel(u64& position, u64 len) {
  u64 index = position % len;
  position /= len;
  return index;
}
