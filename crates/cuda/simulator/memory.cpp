// Device and pinned memory, and copies.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "simulator.h"

namespace sim {

// Pages that end at a guard page. All bits set is NaN, and a wild index.
struct Block {
  static constexpr char POISON = char(0xff), CANARY = 0x5a;
  Device* device;
  size_t bytes, mapped;
  char *pages, *data;

  static Block map(Device* device, size_t bytes) {
    size_t page = getpagesize(), padded = (bytes + 255) / 256 * 256, used = (padded + page - 1) / page * page;
    auto pages = static_cast<char*>(mmap(nullptr, used + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (pages == MAP_FAILED || mprotect(pages + page, used, PROT_READ | PROT_WRITE)) fail("the host is out of memory");
    char* data = pages + page + used - padded;
    memset(pages + page, CANARY, used);
    memset(data, POISON, bytes);
    ++counter("allocations"), ++counter("live_blocks");
    return {device, bytes, used + 2 * page, pages, data};
  }

  static Block empty(Device* device, size_t bytes) {
    ++counter("allocations"), ++counter("live_blocks");
    return {device, bytes, 0, nullptr, nullptr};
  }

  void unmap() const {
    --counter("live_blocks");
    if (!pages) return;
    auto intact = [](char* from, char* to) { return std::count(from, to, CANARY) == to - from; };
    size_t page = getpagesize();
    if (!intact(pages + page, data) || !intact(data + bytes, pages + mapped - page)) fail("a write left its allocation");
    munmap(pages, mapped);
  }
};

// By address. They are never destroyed, since threads may outlast the process's destructors.
static auto& on_device = *new std::map<Address, Block>;
static auto& pinned = *new std::map<Address, Block>;

static const std::pair<const Address, Block>* holder(const std::map<Address, Block>& blocks, Address at, size_t bytes) {
  auto after = blocks.upper_bound(at);
  if (after == blocks.begin()) return nullptr;
  auto& entry = *std::prev(after);
  return at + bytes <= entry.first + entry.second.bytes ? &entry : nullptr;
}

char* translate(const Device* device, Address address, size_t bytes) {
  auto entry = holder(on_device, address, bytes);
  if (!entry) fail("%zu bytes at %#lx are not live device memory", bytes, address);
  if (entry->second.device != device) fail("%#lx belongs to another device", address);
  return entry->second.data + (address - entry->first);
}

static bool is_pinned(const void* host) { return holder(pinned, Address(host), 1); }

void free_all(Device* device) {
  for (auto* blocks : {&on_device, &pinned}) {
    for (auto at = blocks->begin(); at != blocks->end();) {
      at = at->second.device == device ? (at->second.unmap(), blocks->erase(at)) : std::next(at);
    }
  }
  device->used = 0;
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
  // No process can map these addresses, and none is used twice.
  static Address next = Address(1) << 62;
  if (bytes == 0) return INVALID_VALUE;
  if (bytes > capacity() - current().used) return OUT_OF_MEMORY;
  current().used += bytes;
  on_device.emplace(*address = next, is_dry() ? Block::empty(&current(), bytes) : Block::map(&current(), bytes));
  next += (bytes / 256 + 2) * 256;
  return SUCCESS;
}

// It does not wait, so work that is still queued on the block fails when it runs.
int cuMemFree_v2(Address address) {
  LOCKED;
  auto block = on_device.extract(address);
  if (!block || block.mapped().device != &current()) fail("%#lx cannot be freed in this context", address);
  current().used -= block.mapped().bytes;
  return block.mapped().unmap(), SUCCESS;
}

int cuMemHostAlloc(void** host, size_t bytes, unsigned) {
  LOCKED;
  if (bytes == 0) return INVALID_VALUE;
  if (bytes > size_t(1) << 30) return OUT_OF_MEMORY;
  Block block = Block::map(&current(), bytes);
  pinned.emplace(Address(*host = block.data), block);
  return SUCCESS;
}

int cuMemFreeHost(void* host) {
  LOCKED;
  auto block = pinned.extract(Address(host));
  if (!block) fail("%p is not pinned memory", host);
  return block.mapped().unmap(), SUCCESS;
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
