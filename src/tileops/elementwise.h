// All that a generated kernel needs to load, compute and store elements.
#pragma once

#include "tileops/arithmetic.h"
#include "tileops/memory.h"
#include "tileops/transcendental.h"
