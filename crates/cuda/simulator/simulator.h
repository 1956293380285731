// What the parts of the simulated driver share.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <initializer_list>
#include <mutex>

namespace sim {

typedef uint64_t Address;

enum Code { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, NOT_READY = 600 };

struct Device {
  int retained = 0;
  size_t used = 0;
};

struct Stream {
  Device* device;
  std::deque<std::function<void()>> queue;
  uint64_t finished = 0;
  bool follows_another = false;
};

// Every entry point holds this lock, so the host's threads take turns.
extern std::mutex mutex;
#define LOCKED std::lock_guard<std::mutex> locked(sim::mutex)

long setting(const char* name, long otherwise);
bool ignores(const char* call);
[[noreturn]] void fail(const char* format, ...);

// In a dry run, calls are traced but no queued work is done, and device memory holds nothing.
inline bool is_dry() { return setting("SIM_DRY", 0); }
// A kernel's sizes are its grid and its block, and a cuBLAS call's are m, n, k and the batch.
void trace(const char* name, std::initializer_list<long> sizes);

size_t capacity();
Device& current();
long& counter(const char* name);
void enqueue(Stream* stream, std::function<void()> work);

// Where the host keeps `bytes` at `address`, which must lie in one live allocation of `device`.
char* translate(const Device* device, Address address, size_t bytes);
// What the end of a context does.
void free_all(Device* device);

}  // namespace sim
