// A program as its file would hold it.
#pragma once

#include "program/saved_program.h"
#include "tilestitch/program.h"

namespace tilestitch::driver {

/// The stored arrays are shared, not copied.
SavedProgram contents_of(const Program& program);

}  // namespace tilestitch::driver
