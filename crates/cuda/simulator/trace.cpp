// A record of the launches and cuBLAS calls that were queued, for tests to read.

#include <string>

#include "simulator.h"

namespace sim {

// Nothing is kept until a test first asks.
static std::string* lines;

void trace(const char* name, std::initializer_list<long> sizes) {
  if (!lines) return;
  *lines += name;
  for (long size : sizes) *lines += ' ' + std::to_string(size);
  *lines += '\n';
}

}  // namespace sim

// A line for each call since the last reading. The text lasts until this thread reads again.
extern "C" const char* sim_trace() {
  LOCKED;
  static thread_local std::string taken;
  if (!sim::lines) sim::lines = new std::string;
  taken.clear();
  taken.swap(*sim::lines);
  return taken.c_str();
}
