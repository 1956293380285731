// Devices, contexts, streams and events, and the part of NVML that we use.

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "simulator.h"

namespace sim {

std::mutex mutex;
static Device devices[8];
static bool initialised;
// The last is the current one.
static thread_local std::vector<Device*> contexts;
static thread_local long waits;

long setting(const char* name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
bool ignores(const char* call) { return getenv("SIM_IGNORE") && !strcmp(getenv("SIM_IGNORE"), call); }
size_t capacity() { return setting("SIM_MEMORY", is_dry() ? 80l << 30 : 1 << 30); }

void fail(const char* format, ...) {
  va_list values;
  va_start(values, format);
  fputs("simulated driver: ", stderr);
  vfprintf(stderr, format, values);
  fputs("\n", stderr);
  _Exit(70);
}

long& counter(const char* name) {
  static auto& counters = *new std::map<std::string, long>{
      {"allocations", 0},  // ever, of device and pinned memory
      {"live_blocks", 0},  // likewise, not yet freed
      {"launches", 0},
      {"gemms", 0},
      {"queued", 0},  // work on any stream that has not run yet
      {"pinned_downloads", 0},
      {"pinned_side_uploads", 0},  // from pinned memory, on a stream that waits for another
  };
  auto found = counters.find(name);
  if (found == counters.end()) fail("there is no counter %s", name);
  return found->second;
}

Device& current() {
  if (contexts.empty() || !contexts.back()->retained) fail("the thread has no context");
  return *contexts.back();
}

void enqueue(Stream* stream, std::function<void()> work) {
  if (!stream || stream->device != &current()) fail("the stream is not of the current context");
  if (is_dry()) return;
  stream->queue.push_back(std::move(work));
  ++counter("queued");
}

// A place in a stream.
struct Event {
  Stream* stream = nullptr;
  uint64_t position = 0;

  static Event at_end(Stream* stream) { return {stream, stream->finished + stream->queue.size()}; }
  bool passed() const { return !stream || stream->finished >= position; }

  void reach() const {
    while (!passed()) {
      auto work = std::move(stream->queue.front());
      stream->queue.pop_front();
      work();
      ++stream->finished;
      --counter("queued");
    }
  }
};

static int count() {
  if (!initialised) fail("cuInit has not succeeded");
  return setting("SIM_DEVICES", 2);
}

}  // namespace sim

using namespace sim;

extern "C" {

// Beside the counters above: "waits" by the calling thread, and "contexts" as a bit per device.
long sim_count(const char* name) {
  LOCKED;
  if (!strcmp(name, "waits")) return waits;
  if (strcmp(name, "contexts")) return counter(name);
  long mask = 0;
  for (Device& device : devices) mask |= long(device.retained > 0) << (&device - devices);
  return mask;
}

int cuInit(unsigned) {
  LOCKED;
  int code = setting("SIM_INIT", setting("SIM_DEVICES", 2) ? SUCCESS : NO_DEVICE);
  initialised = code == SUCCESS;
  return code;
}

int cuDriverGetVersion(int* version) { return *version = setting("SIM_VERSION", 12080), SUCCESS; }
int cuDeviceGetCount(int* devices) { return *devices = count(), SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, ordinal < count() ? SUCCESS : INVALID_DEVICE; }
int cuDeviceGetName(char* name, int len, int device) { return snprintf(name, len, "Simulated GPU %d", device), SUCCESS; }
int cuDeviceGetPCIBusId(char* bus, int len, int device) { return snprintf(bus, len, "0000:%02d:00.0", device), SUCCESS; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = capacity(), SUCCESS; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
  const int MAJOR = 75, MINOR = 76, capability = setting("SIM_CAPABILITY", 80);
  if (attribute != MAJOR && attribute != MINOR) fail("attribute %d is not simulated", attribute);
  return *value = attribute == MAJOR ? capability / 10 : capability % 10, SUCCESS;
}

int cuDevicePrimaryCtxRetain(Device** handle, int device) {
  LOCKED;
  return *handle = &devices[device], ++devices[device].retained, SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  LOCKED;
  if (--devices[device].retained == 0) free_all(&devices[device]);
  return SUCCESS;
}

int cuCtxGetCurrent(Device** handle) { return *handle = contexts.empty() ? nullptr : contexts.back(), SUCCESS; }
int cuCtxPushCurrent_v2(Device* handle) { return contexts.push_back(handle), SUCCESS; }

int cuCtxPopCurrent_v2(Device** handle) {
  if (contexts.empty()) fail("the thread has no context to pop");
  return *handle = contexts.back(), contexts.pop_back(), SUCCESS;
}

int cuModuleLoadData(void** module, const char* ptx);

int cuModuleLoadDataEx(void** module, const char* ptx, unsigned count, const int* options, void** values) {
  const int ERROR_LOG = 5, ERROR_LOG_BYTES = 6, code = setting("SIM_JIT", SUCCESS);
  if (count != 2 || options[0] != ERROR_LOG || options[1] != ERROR_LOG_BYTES) fail("these options are not simulated");
  if (code == SUCCESS) return cuModuleLoadData(module, ptx);
  snprintf(static_cast<char*>(values[0]), size_t(values[1]), "ptxas fatal: simulated failure\n");
  return code;
}

int cuStreamCreate(Stream** stream, unsigned) {
  LOCKED;
  return *stream = new Stream{&current()}, SUCCESS;
}

int cuStreamSynchronize(Stream* stream) {
  LOCKED;
  Event::at_end(stream).reach();
  return ++waits, SUCCESS;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  LOCKED;
  stream->follows_another |= event->stream != stream;
  if (!ignores(__func__)) enqueue(stream, [then = *event] { then.reach(); });
  return SUCCESS;
}

int cuEventCreate(Event** event, unsigned) { return *event = new Event, SUCCESS; }

int cuEventRecord(Event* event, Stream* stream) {
  LOCKED;
  enqueue(stream, [] {});
  return *event = Event::at_end(stream), SUCCESS;
}

int cuEventQuery(Event* event) {
  LOCKED;
  return event->passed() ? SUCCESS : NOT_READY;
}

int cuEventSynchronize(Event* event) {
  LOCKED;
  if (!ignores(__func__)) event->reach();
  return ++waits, SUCCESS;
}

int nvmlInit_v2() { return SUCCESS; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, Device** device) {
  return *device = &devices[atoi(bus + strlen("0000:"))], SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Device* device, uint64_t* total_free_used) {
  LOCKED;
  total_free_used[0] = capacity();
  total_free_used[1] = capacity() - device->used;
  total_free_used[2] = device->used;
  return SUCCESS;
}
}
