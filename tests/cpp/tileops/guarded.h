// Arrays that end at an inaccessible page, so that a stray lane faults.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <new>
#include <span>

namespace {

template <class T>
class Guarded : public std::span<T> {
 public:
  explicit Guarded(std::size_t count) {
    const std::size_t page = sysconf(_SC_PAGESIZE);
    const std::size_t usable = (count * sizeof(T) + page - 1) / page * page;
    bytes_ = usable + page;
    mapping_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    char* const end = static_cast<char*>(mapping_) + usable;
    if (mprotect(end, page, PROT_NONE) != 0) throw std::bad_alloc();
    std::span<T>::operator=({reinterpret_cast<T*>(end) - count, count});
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(mapping_, bytes_); }

 private:
  void* mapping_;
  std::size_t bytes_;
};

}  // namespace
