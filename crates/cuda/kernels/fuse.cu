// An element-wise expression in one pass. Each thread interprets a `FusedProgram` of ndspace-ops, and
// all take the same branches. A program is a word for each number, and then for each instruction.
// Types: f32 f64

#include "formulas.cuh"

constexpr u32 PAGE_WORDS = 256;
constexpr u32 LOCAL_PLACES = 32;
constexpr u32 ACCUMULATOR = 0xfff;
constexpr u32 INPUTS = 9;

// The codes that are not those of a formula.
enum Code : u32 { LESS = 0x100, LESS_EQUAL, EQUAL, SELECT, COPY };

// As much of a program as a kernel's parameters take.
struct Page {
  u64 words[PAGE_WORDS];
  __device__ u64 operator[](u32 at) const { return words[at]; }
};

// One for every four inputs.
struct Walks { Walk of[3]; };

#define OPERANDS \
  u32 numbers, u32 words, Walks walks, const T* a, const T* b, const T* c, const T* d, const T* e, const T* f, \
      const T* g, const T* h, const T* i, T* out

// The thread's inputs and temporaries lie `spacing` apart in `values`. An input that is not read is null.
template <class Program>
__device__ void evaluate(const Program& program, u32 numbers, u32 words, const Walks& walks,
                         const T* const (&inputs)[INPUTS], T* values, u64 spacing, T* out) {
  auto read = [&](u32 place) {
    if (place >= numbers) return values[(place - numbers) * spacing];
    u64 bits = program[place];
    T number;
    memcpy(&number, &bits, sizeof number);
    return number;
  };
  FOR_EACH(element, walks.of[0].count) {
    Offsets at;
    _Pragma("unroll") for (u32 n = 0; n < INPUTS; ++n) {
      if (n % 4 == 0) at = locate(walks.of[n / 4], element);
      if (inputs[n]) values[n * spacing] = inputs[n][at.of[n % 4]];
    }
    T held = 0;
    NO_UNROLL for (u32 next = numbers; next < words; ++next) {
      u64 word = program[next];
      auto field = [&](u32 n) { return u32(word >> 12 * n) & 0xfff; };
      T in[] = {field(0) == ACCUMULATOR ? held : read(field(0)), 0, 0};
      if (field(1) != ACCUMULATOR) in[1] = read(field(1));
      if (field(2) != ACCUMULATOR) in[2] = read(field(2));
      switch (field(4)) {
        case LESS: held = in[0] < in[1]; break;
        case LESS_EQUAL: held = in[0] <= in[1]; break;
        case EQUAL: held = in[0] == in[1]; break;
        case SELECT: held = in[0] != 0 ? in[1] : in[2]; break;
        case COPY: held = in[0]; break;
        default:
          number_formula(field(4), in, &held);
          float_formula(field(4), in, &held);
      }
      if (field(3) != ACCUMULATOR) values[(field(3) - numbers) * spacing] = held;
    }
    out[element] = held;
  }
}

KERNEL(fuse)(Page program, OPERANDS) {
  T values[LOCAL_PLACES];
  evaluate(program, numbers, words, walks, {a, b, c, d, e, f, g, h, i}, values, 1, out);
}

// For any other program. `scratch` holds it, and then the threads' values. In local memory, the driver
// would keep room for those of every thread that the device can run, and outside any workspace.
KERNEL(fuse_long)(u64* scratch, OPERANDS) {
  T* values = reinterpret_cast<T*>(scratch + words) + u64(blockIdx.x) * THREADS + threadIdx.x;
  evaluate(scratch, numbers, words, walks, {a, b, c, d, e, f, g, h, i}, values, u64(gridDim.x) * THREADS, out);
}

// Brings a long program to the device without making the host wait, as a copy would.
KERNEL(store_page)(Page page, u64 first, u64 count, u64* scratch) {
  FOR_EACH(at, count) scratch[first + at] = page[at];
}
