#!/bin/sh
# Runs the tile library's tests where this host cannot: on AArch64 under qemu-user, and with
# 64-byte vectors on a processor that has only the baseline instructions.
#
# Needs Debian's g++-aarch64-linux-gnu, qemu-user, clang and googletest.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)

# check NAME [CMAKE OPTIONS]
check() {
  build="$root/build/cross-$1"
  shift
  cmake -S "$root/tests/cross" -B "$build" -G Ninja --log-level=WARNING \
    -DCMAKE_UNITY_BUILD=ON "$@"
  cmake --build "$build" -j 2
  ctest --test-dir "$build" -j 2 --output-on-failure
}

check aarch64 -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;/usr/aarch64-linux-gnu"

# An unknown processor gets the baseline build alone.
check wide -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=generic \
  -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS=-DTILESTITCH_VECTOR_BYTES=64
