// Loops that saturate one core's multiply-add units, and its reads from memory.
#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

using Vector = float __attribute__((vector_size(kVectorBytes), aligned(4)));
constexpr long kLanes = kVectorBytes / sizeof(float);

// Returns the floating-point operations done. `sink` takes one vector.
extern "C" long multiply_add(float* sink, long rounds) {
  constexpr int kChains = 12;  // More than latency times throughput, fewer than the registers.
  const Vector factor = *reinterpret_cast<Vector*>(sink);
  Vector chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = factor + static_cast<float>(i);
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  for (const Vector& chain : chains) *reinterpret_cast<Vector*>(sink) += chain;
  return 2 * kLanes * kChains * rounds;
}

// Returns the bytes read. Several streams keep more cache misses in flight than one does.
extern "C" long read_memory(float* data, long count) {
  constexpr int kStreams = 4;
  auto* vectors = reinterpret_cast<Vector*>(data);
  const long length = count / kLanes / kStreams;
  Vector sums[kStreams] = {};
  for (long i = 0; i < length; ++i) {
    for (int stream = 0; stream < kStreams; ++stream) sums[stream] += vectors[stream * length + i];
  }
  for (const Vector& sum : sums) vectors[0] += sum;
  return length * kStreams * kVectorBytes;
}
