// Modules and launches. A block's threads are fibers that take turns between barriers.

#include <setjmp.h>
#include <ucontext.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "device.h"
#include "simulator.h"

Dim threadIdx, blockIdx, gridDim;

namespace sim {

static std::vector<Kernel>& kernels() {
  static auto& all = *new std::vector<Kernel>;
  return all;
}

bool add_kernel(Kernel kernel) { return kernels().push_back(kernel), true; }

constexpr unsigned MOST_THREADS = 1024;
constexpr size_t STACK_BYTES = 32 << 10;

// `swapcontext` makes a system call, so it only starts fibers, and `_longjmp` switches them.
struct Fiber {
  jmp_buf resume;
  bool started, at_barrier;
};

static Fiber fibers[MOST_THREADS], *running;
static jmp_buf scheduler;
static struct {
  const Kernel* kernel;
  void** arguments;
  unsigned threads, begun;
  bool reverse, no_barriers;
} block;

__attribute__((noinline)) static void yield() {
  if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

// A fiber takes on the next thread when its own ends, so a kernel without barriers needs only one.
static void work() {
  for (;; yield()) {
    while (block.begun < block.threads) {
      unsigned next = block.begun++;
      threadIdx.x = block.reverse ? block.threads - 1 - next : next;
      block.kernel->run(block.arguments);
    }
  }
}

__attribute__((noinline)) static void start() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
  makecontext(&context, work, 0);
  setcontext(&context);
}

// Runs the fiber up to its next barrier or its end, and says whether it was a barrier.
__attribute__((noinline)) static bool advance(Fiber* fiber) {
  running = fiber;
  running->at_barrier = false;
  if (!_setjmp(scheduler)) {
    if (std::exchange(running->started, true)) _longjmp(running->resume, 1);
    start();
  }
  return running->at_barrier;
}

static void run_block() {
  unsigned waiting = 0;
  for (block.begun = 0; block.begun < block.threads;) waiting += advance(&fibers[waiting]);
  while (waiting > 0) {
    if (waiting != block.threads) fail("in %s, only some threads reach a barrier", block.kernel->name);
    waiting = 0;
    for (unsigned i = 0; i < block.threads; ++i) waiting += advance(&fibers[i]);
  }
}

static void run_grid(const Kernel* kernel, void** arguments, unsigned blocks, unsigned threads) {
  block = {kernel, arguments, threads, 0, setting("SIM_REVERSE", 0) != 0, ignores("__syncthreads")};
  gridDim.x = blocks;
  for (unsigned i = 0; i < blocks; ++i) {
    blockIdx.x = block.reverse ? blocks - 1 - i : i;
    run_block();
  }
}

// The sizes of the parameters of an entry point in PTX.
static std::vector<size_t> parameter_sizes(const std::string& ptx, const std::string& name) {
  std::vector<size_t> sizes;
  size_t at = ptx.find(".entry " + name + "("), end = ptx.find(')', at);
  if (at == ptx.npos) fail("the module has no entry %s", name.c_str());
  while ((at = ptx.find(".param .", at + 1)) < end) {
    bool is_array = ptx.compare(at, 13, ".param .align") == 0;
    sizes.push_back(is_array ? atoi(&ptx[ptx.find('[', at) + 1]) : atoi(&ptx[at + 9]) / 8);
  }
  return sizes;
}

struct Module {
  Device* device;
  std::string ptx;
};

struct Function {
  Device* device;
  const Kernel* kernel;
};

}  // namespace sim

using namespace sim;

void __syncthreads() {
  if (block.no_barriers) return;
  Dim thread = threadIdx;
  running->at_barrier = true;
  yield();
  threadIdx = thread;
}

extern "C" {

int cuModuleLoadData(Module** module, const char* ptx) {
  LOCKED;
  return *module = new Module{&current(), ptx}, SUCCESS;
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  LOCKED;
  for (const Kernel& kernel : kernels()) {
    if (strcmp(kernel.name, name)) continue;
    std::vector<size_t> sizes;
    for (size_t i = 0; i < kernel.count; ++i) sizes.push_back(kernel.parameters[i].size);
    if (sizes != parameter_sizes(module->ptx, name)) fail("the parameters of %s differ from its PTX", name);
    return *function = new Function{module->device, &kernel}, SUCCESS;
  }
  fail("there is no source for %s", name);
}

int cuLaunchKernel(Function* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream* stream, void** given, void** extra) {
  LOCKED;
  if (int code = setting("SIM_LAUNCH", SUCCESS)) return code;
  if (blocks == 0 || blocks >> 31 || threads == 0 || threads > MOST_THREADS) return INVALID_VALUE;
  if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes || extra) fail("this kind of launch is not simulated");
  if (function->device != &current()) fail("the function is of another context");
  const Kernel* kernel = function->kernel;
  std::vector<std::vector<uint64_t>> values;
  for (size_t i = 0; i < kernel->count; ++i) {
    size_t size = kernel->parameters[i].size;
    memcpy(values.emplace_back((size + 7) / 8).data(), given[i], size);
  }
  ++counter("launches");
  trace(kernel->name, {blocks, grid_y, grid_z, threads, block_y, block_z});
  enqueue(stream, [=]() mutable {
    std::vector<void*> arguments;
    for (size_t i = 0; i < kernel->count; ++i) {
      uint64_t& value = values[i][0];
      if (kernel->parameters[i].is_pointer && value) value = uint64_t(translate(stream->device, value, 1));
      arguments.push_back(&value);
    }
    run_grid(kernel, arguments.data(), blocks, threads);
  });
  return SUCCESS;
}
}
