// An element-wise expression in one pass. Each thread interprets a `FusedProgram` of ndspace-ops on a
// pack, and all take the same branches. A program is a word for each number, and then for each
// instruction.
// Types: f32 f64

#include "packs.cuh"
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

#define OPERANDS \
  u32 numbers, u32 words, PackedWalk<INPUTS + 1> walk, const T* a, const T* b, const T* c, const T* d, const T* e, \
      const T* f, const T* g, const T* h, const T* i, T* out

// The thread's inputs and temporaries lie `spacing` apart in `values`. An input that is not read is null.
template <u32 LEN, class Program>
__device__ void evaluate(const Program& program, u32 numbers, u32 words, const PackedWalk<INPUTS + 1>& walk,
                         const T* const (&inputs)[INPUTS], Pack<T, LEN>* values, u64 spacing, T* out) {
  auto read = [&](u32 place) {
    if (place >= numbers) return values[(place - numbers) * spacing];
    u64 bits = program[place];
    T number;
    memcpy(&number, &bits, sizeof number);
    return Pack<T, LEN>::repeat(number);
  };
  FOR_EACH(i, walk.count) {
    WalkedPack<INPUTS + 1, LEN> pack(walk, i);
    UNROLL for (u32 n = 0; n < INPUTS; ++n) if (inputs[n]) values[n * spacing] = pack.read(n, inputs[n]);
    Pack<T, LEN> held = {};
    NO_UNROLL for (u32 next = numbers; next < words; ++next) {
      u64 word = program[next];
      auto field = [&](u32 n) { return u32(word >> 12 * n) & 0xfff; };
      Operands<T, LEN> operands = {held};
      if (field(0) != ACCUMULATOR) operands.a = read(field(0));
      if (field(1) != ACCUMULATOR) operands.b = read(field(1));
      if (field(2) != ACCUMULATOR) operands.c = read(field(2));
      u32 code = field(4);
      if (code < FIRST_FLOAT_CODE) number_formula(code, operands);
      else if (code < LESS) float_formula(code, operands);
      else if (code == LESS) operands.unrolled([](const T* in, T* out) { *out = in[0] < in[1]; });
      else if (code == LESS_EQUAL) operands.unrolled([](const T* in, T* out) { *out = in[0] <= in[1]; });
      else if (code == EQUAL) operands.unrolled([](const T* in, T* out) { *out = in[0] == in[1]; });
      else if (code == SELECT) operands.unrolled([](const T* in, T* out) { *out = in[0] != 0 ? in[1] : in[2]; });
      held = operands.a;
      if (field(3) != ACCUMULATOR) values[(field(3) - numbers) * spacing] = held;
    }
    pack.write(out, held);
  }
}

KERNEL(fuse)(Page program, OPERANDS) {
  Pack<T, 16 / sizeof(T)> values[LOCAL_PLACES];
  evaluate(program, numbers, words, walk, {a, b, c, d, e, f, g, h, i}, values, 1, out);
}

// For any other program, an element at a time. `scratch` holds it, and then the threads' values. In local
// memory, the driver would keep room for those of every thread that the device can run, and outside any
// workspace.
KERNEL(fuse_long)(u64* scratch, OPERANDS) {
  auto values = reinterpret_cast<Pack<T, 1>*>(scratch + words) + u64(blockIdx.x) * THREADS + threadIdx.x;
  evaluate(scratch, numbers, words, walk, {a, b, c, d, e, f, g, h, i}, values, u64(gridDim.x) * THREADS, out);
}

// Brings a long program to the device without making the host wait, as a copy would.
KERNEL(store_page)(Page page, u64 first, u64 count, u64* scratch) {
  FOR_EACH(at, count) scratch[first + at] = page[at];
}
