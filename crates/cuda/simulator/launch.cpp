// Modules and launches.

#include "machine/grid.h"

namespace sim {

struct LoadedModule {
  Device* device;
  Module module;
};

struct Function {
  Device* device;
  Kernel kernel;
};

// `SIM_REPLACE=old=new` changes the PTX, as a stale or miscompiled file would.
static std::string with_planted_bug(std::string ptx) {
  if (!getenv("SIM_REPLACE")) return ptx;
  Text edit = getenv("SIM_REPLACE"), before = edit.substr(0, edit.find('=')), after = edit.substr(edit.find('=') + 1);
  for (size_t at = 0; (at = ptx.find(before, at)) != ptx.npos; at += after.size())
    ptx.replace(at, before.size(), after);
  return ptx;
}

static bool fits(const Launch& launch) {
  auto [across, down, deep] = launch.blocks;
  uint64_t threads = uint64_t(launch.threads[0]) * launch.threads[1] * launch.threads[2];
  size_t shared_bytes = launch.dynamic_shared_bytes;
  for (const Variable* variable : launch.kernel->variables)
    shared_bytes += variable->space == Space::SHARED ? variable->bytes : 0;
  // Less one, a size of zero wraps and is too large.
  return across - 1 < 0x7fffffff && down - 1 < 0xffff && deep - 1 < 0xffff && launch.threads[2] <= 64 &&
         threads - 1 < launch.kernel->routine->most_threads && shared_bytes <= 48 << 10;
}

}  // namespace sim

using namespace sim;

extern "C" {

int cuModuleLoadData(void** module, const char* ptx) {
  LOCKED;
  return *module = new LoadedModule{&current(), Module(with_planted_bug(ptx).c_str())}, SUCCESS;
}

int cuModuleGetFunction(Function** function, LoadedModule* loaded, const char* name) {
  LOCKED;
  auto entry = loaded->module.routines.find(name);
  if (entry == loaded->module.routines.end()) fail("the module has no entry %s", name);
  return *function = new Function{loaded->device, decode(loaded->module, entry->second)}, SUCCESS;
}

int cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Stream* stream, char** arguments,
                   void** extra) {
  LOCKED;
  if (int code = setting("SIM_LAUNCH", 0)) return code;
  if (extra) fail("packed arguments are not simulated");
  if (function->device != &current()) fail("the function is of another context");
  const Routine& entry = *function->kernel.routine;
  Launch launch = {
      &function->kernel, function->device, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
  if (!fits(launch)) return INVALID_VALUE;
  for (size_t i = 0; i < entry.parameters.size(); ++i) {
    launch.arguments.emplace_back(arguments[i], arguments[i] + entry.parameters[i].bytes);
  }
  ++counter("launches");
  trace(std::string(entry.name).c_str(), {grid_x, grid_y, grid_z, block_x, block_y, block_z});
  enqueue(stream, [launch = std::move(launch)]() mutable { Grid(launch).run(); });
  return SUCCESS;
}
}
