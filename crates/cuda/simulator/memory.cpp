// Device and pinned memory, and copies.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "machine/region.h"

namespace sim {

struct Allocation : Region {
  Device* device;

  void release() const {
    free(data);
    device->used -= bytes;
    --counter("live_blocks");
  }
};

// The host's accesses cannot be checked one by one, so these end at a guard page, and their
// padding is checked at the end.
struct PinnedPages {
  static constexpr char CANARY = 0x5a;
  Device* device;
  size_t bytes, mapped;
  char *pages, *data;

  static PinnedPages map(Device* device, size_t bytes) {
    size_t page = getpagesize(), padded = (bytes + 255) / 256 * 256, used = (padded + page - 1) / page * page;
    auto pages = static_cast<char*>(mmap(nullptr, used + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (pages == MAP_FAILED || mprotect(pages + page, used, PROT_READ | PROT_WRITE)) fail("the host is out of memory");
    char* data = pages + page + used - padded;
    memset(pages + page, CANARY, used);
    memset(data, POISON, bytes);
    return {device, bytes, used + 2 * page, pages, data};
  }

  void release() const {
    auto intact = [](char* from, char* to) { return std::count(from, to, CANARY) == to - from; };
    size_t page = getpagesize();
    if (!intact(pages + page, data) || !intact(data + bytes, pages + mapped - page)) fail("a write left its allocation");
    munmap(pages, mapped);
    --counter("live_blocks");
  }
};

// By address. They are never destroyed, since threads may outlast the process's destructors.
static auto& on_device = *new std::map<Address, Allocation>;
static auto& pinned = *new std::map<Address, PinnedPages>;

template <class Block> static Block* holder(std::map<Address, Block>& blocks, Address address) {
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nullptr;
  auto& [start, block] = *std::prev(after);
  return address - start < block.bytes ? &block : nullptr;
}

Region* find_allocation(const Device* device, Address address) {
  Allocation* found = holder(on_device, address);
  return found && found->device == device ? found : nullptr;
}

char* translate(const Device* device, Address address, size_t bytes) {
  Allocation* found = holder(on_device, address);
  if (!found || !found->holds(address, bytes)) fail("%zu bytes at %#lx are not live device memory", bytes, address);
  if (found->device != device) fail("%#lx belongs to another device", address);
  return found->data + (address - found->start);
}

static bool is_pinned(const void* host) { return holder(pinned, Address(host)); }

void free_all(Device* device) {
  auto release = [=](auto& entry) { return entry.second.device == device && (entry.second.release(), true); };
  std::erase_if(on_device, release);
  std::erase_if(pinned, release);
}

}  // namespace sim

using namespace sim;

extern "C" {

int cuMemGetInfo_v2(size_t* free, size_t* total) {
  LOCKED;
  return *total = capacity(), *free = capacity() - current().used, SUCCESS;
}

int cuMemAlloc_v2(Address* address, size_t bytes) {
  LOCKED;
  // No process can map these addresses. None is used twice, and they lie so far apart that an
  // overrun reaches no other allocation.
  static Address next = Address(1) << 62;
  if (bytes == 0) return INVALID_VALUE;
  if (bytes > capacity() - current().used) return OUT_OF_MEMORY;
  current().used += bytes;
  char* data = nullptr;
  if (!is_dry()) {
    if (!(data = static_cast<char*>(malloc(bytes)))) fail("the host is out of memory");
    memset(data, POISON, bytes);
  }
  ++counter("allocations"), ++counter("live_blocks");
  on_device.emplace(*address = next, Allocation{{Space::GLOBAL, "an allocation", next, bytes, data}, &current()});
  next += (bytes / 256 + 1) * 256 + (Address(1) << 36);
  return SUCCESS;
}

// It does not wait, so work that is still queued on the block fails when it runs.
int cuMemFree_v2(Address address) {
  LOCKED;
  auto block = on_device.extract(address);
  if (!block || block.mapped().device != &current()) fail("%#lx cannot be freed in this context", address);
  return block.mapped().release(), SUCCESS;
}

int cuMemHostAlloc(void** host, size_t bytes, unsigned) {
  LOCKED;
  if (bytes == 0) return INVALID_VALUE;
  if (bytes > size_t(1) << 30) return OUT_OF_MEMORY;
  PinnedPages block = PinnedPages::map(&current(), bytes);
  ++counter("allocations"), ++counter("live_blocks");
  pinned.emplace(Address(*host = block.data), block);
  return SUCCESS;
}

int cuMemFreeHost(void* host) {
  LOCKED;
  auto block = pinned.extract(Address(host));
  if (!block) fail("%p is not pinned memory", host);
  return block.mapped().release(), SUCCESS;
}

// Even pageable memory is read as late as possible.
int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Stream* stream) {
  LOCKED;
  counter("pinned_side_uploads") += is_pinned(from) && stream->follows_another;
  enqueue(stream, [=] { memcpy(translate(stream->device, to, bytes), from, bytes); });
  return SUCCESS;
}

int cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Stream* stream) {
  LOCKED;
  counter("pinned_downloads") += is_pinned(to);
  if (is_dry()) memset(to, 0, bytes);
  enqueue(stream, [=] { memcpy(to, translate(stream->device, from, bytes), bytes); });
  return SUCCESS;
}

int cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Stream* stream) {
  LOCKED;
  enqueue(stream, [=] { memset(translate(stream->device, to, bytes), value, bytes); });
  return SUCCESS;
}
}
