// The whole C++ API: build a program, compile it, run it.
#pragma once

#include "tilestitch/array.h"
#include "tilestitch/builder.h"
#include "tilestitch/composite.h"
#include "tilestitch/dist.h"
#include "tilestitch/errors.h"
#include "tilestitch/grad.h"
#include "tilestitch/native.h"
#include "tilestitch/ops.h"
#include "tilestitch/options.h"
#include "tilestitch/program.h"
#include "tilestitch/trace.h"
#include "tilestitch/typed.h"
