// Arrays that the host lays out one after another, for the device to use at another address.
#pragma once

#include <cstddef>

namespace tilestitch::cuda {

class Parts {
 public:
  template <class T>
  struct Part {
    T* on_host;
    T* on_device;
  };

  Parts(void* on_host, void* on_device)
      : on_host_(static_cast<char*>(on_host)), on_device_(static_cast<char*>(on_device)) {}

  /// The parts must come in order of falling alignment.
  template <class T>
  Part<T> add(std::size_t count) {
    const std::size_t offset = bytes_;
    bytes_ += count * sizeof(T);
    return {reinterpret_cast<T*>(on_host_ + offset), reinterpret_cast<T*>(on_device_ + offset)};
  }
  std::size_t bytes() const { return bytes_; }

 private:
  char* on_host_;
  char* on_device_;
  std::size_t bytes_ = 0;
};

}  // namespace tilestitch::cuda
