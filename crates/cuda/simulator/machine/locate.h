// The one way from a kernel's addresses to the host's, and so where every access is checked.
#pragma once

#include "warp.h"

namespace sim {

// Where each lane's `bytes` are, for an instruction whose first source is an address. Lanes that
// are not active get a place that nothing depends on.
void locate(Warp& warp, const Instruction& instruction, unsigned bytes, Use use, char** places);

}  // namespace sim
