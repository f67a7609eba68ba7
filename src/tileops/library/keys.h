// Elements of any type as signed integer keys in the same order, and back.
#pragma once

#include "tileops/library/target.h"

namespace tilestitch::tile::TILESTITCH_TARGET {

template <class T>
using KeyOf = typename Integers<sizeof(T) == 8 ? 8 : 4>::Signed;

/// Flips the order of negative floats' bits. It is its own inverse.
template <class V>
TILESTITCH_INLINE V flip_negative(V bits) {
  return bits < 0 ? bits ^ kLargest<Lane<V>> : bits;
}

/// Both zeros get the key 0, and every NaN the largest.
template <class T, class V>
TILESTITCH_INLINE auto key_of(V x) {
  using Key = KeyOf<T>;
  if constexpr (Truth<V>) {
    return cast<Key>(x);
  } else if constexpr (kIsFloat<V>) {
    return x != x ? filled<Signed<V>>(kLargest<Key>) : flip_negative(Signed<V>(x + 0));
  } else if constexpr (__is_same(T, Unsigned<Key>)) {
    return cast<Key>(x) ^ ~kLargest<Key>;
  } else {
    return cast<Key>(x);
  }
}

template <class T>
constexpr bool kHasNaN = kIsHalf<T> || __is_same(T, f32) || __is_same(T, f64);

template <class T, class V>
TILESTITCH_INLINE auto element_of(V key) {
  if constexpr (kHasNaN<T>) {
    return reinterpret<Like<decltype(decode<T>(Stored<T>{})), V>>(flip_negative(key));
  } else if constexpr (__is_same(T, Unsigned<Lane<V>>)) {
    return cast<T>(key ^ ~kLargest<Lane<V>>);
  } else {
    return cast<T>(key);
  }
}

template <class T>
void make_keys(const T* elements, Index count, KeyOf<T>* keys) {
  constexpr int kStep = kWidth<KeyOf<T>>;
  each_vector<kStep>(count, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
    store<kStep>(keys + i, key_of<T>(load<kStep>(elements + i, lanes)), lanes);
  });
}

template <class T>
void make_elements(const KeyOf<T>* keys, Index count, T* elements) {
  constexpr int kStep = kWidth<KeyOf<T>>;
  each_vector<kStep>(count, [&](Index i, auto lanes) TILESTITCH_LAMBDA {
    store<kStep>(elements + i, element_of<T>(load<kStep>(keys + i, lanes)), lanes);
  });
}

/// How many of the sorted keys are less than `key`.
template <class Key>
Index count_below(const Key* keys, Index count, Key key) {
  Index low = 0;
  while (low < count) {
    const Index middle = (low + count) / 2;
    if (keys[middle] < key) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// Keys lose the signs of zeros and the bits of NaNs, so those are copied in their first order.
template <class T>
class ZerosAndNans {
 public:
  ZerosAndNans(const KeyOf<T>* sorted, Index count, T* out)
      : zero_(out + count_below(sorted, count, KeyOf<T>{0})),
        nan_(out + count_below(sorted, count, kLargest<KeyOf<T>>)),
        any_(nan_ != out + count || (zero_ != nan_ && sorted[zero_ - out] == 0)) {}

  void restore_from(const T* elements, Index count) {
    constexpr int kStep = kWidth<KeyOf<T>>;
    if (!any_) return;
    each_vector<kStep>(count, [&](Index first, auto lanes) TILESTITCH_LAMBDA {
      const auto v = load<kStep>(elements + first, lanes);
      if (!any_lane((v == 0) | (v != v))) return;
      for (Index i = first; i < smaller(first + kStep, count); ++i) {
        const auto x = load(elements + i);
        if (x == 0) *zero_++ = elements[i];
        if (x != x) *nan_++ = elements[i];
      }
    });
  }

 private:
  T* zero_;
  T* nan_;
  const bool any_;
};

/// Calls `body` with `elements` as a pointer to their type.
template <class Body>
void with_type(const void* elements, Element type, Body body) {
  switch (type) {
    case Element::Bool: return body(static_cast<const Bool8*>(elements));
    case Element::Int8: return body(static_cast<const i8*>(elements));
    case Element::Int16: return body(static_cast<const i16*>(elements));
    case Element::Int32: return body(static_cast<const i32*>(elements));
    case Element::Int64: return body(static_cast<const i64*>(elements));
    case Element::UInt8: return body(static_cast<const u8*>(elements));
    case Element::UInt16: return body(static_cast<const u16*>(elements));
    case Element::UInt32: return body(static_cast<const u32*>(elements));
    case Element::UInt64: return body(static_cast<const u64*>(elements));
    case Element::Float16: return body(static_cast<const F16*>(elements));
    case Element::BFloat16: return body(static_cast<const BF16*>(elements));
    case Element::Float32: return body(static_cast<const f32*>(elements));
    case Element::Float64: return body(static_cast<const f64*>(elements));
  }
}

}  // namespace tilestitch::tile::TILESTITCH_TARGET
