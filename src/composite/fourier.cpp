// np.fft.
#include <numeric>

#include "composite/kit.h"

namespace tilestitch::composite {
namespace {

using Norm = std::optional<std::string>;
using MaybeNumbers = std::optional<Numbers>;

/// What the signal is like. Its spectrum is then complex, half of a symmetric one, or real.
enum class Signal : std::uint8_t { Complex, Real, Hermitian };

Value transformed(const Value& given, const Maybe& length, int axis, const Norm& norm,
                  Signal signal, bool is_inverse) {
  if (given.ndim() == 0 || axis < -given.ndim() || axis >= given.ndim()) {
    fail(given, ErrorKind::Index,
         "axis " + std::to_string(axis) + " is out of range for a transform");
  }
  const std::string scaling = norm.value_or("backward");
  if (scaling != "backward" && scaling != "ortho" && scaling != "forward") {
    fail(given, ErrorKind::Value,
         "invalid norm '" + scaling + "'; use 'backward', 'ortho' or 'forward'");
  }
  const bool to_real = signal == (is_inverse ? Signal::Real : Signal::Hermitian);
  const bool from_real = signal != Signal::Complex && !to_real;
  if (from_real) builder::require_real(given);
  Value x = is_half(given.dtype()) ? astype(given, DType::Float32) : as_real(given);
  const Value n = length ? integer(*length) : to_real ? 2 * (x.shape(axis) - 1) : x.shape(axis);
  require(n > 0, {"Invalid number of FFT data points (", n, ") specified."});
  const Value size = to_float(greater_of(n, 1));
  const bool divides = (scaling == "backward") == is_inverse;
  const Value scale = scaling == "ortho" ? 1 / sqrt(size) : divides ? 1 / size : Value(1.0);
  using enum builder::Transform;
  if (signal == Signal::Hermitian) x = conjugate(x);
  const Value result = builder::fourier(x, axis_in(x, axis),
                                        to_real      ? ToReal
                                        : is_inverse ? Inverse
                                                     : Forward,
                                        n, from_real ? quotient(n, 2) + 1 : n, scale);
  return to_real && given.dtype() == DType::Float16 ? astype(result, DType::Float16) : result;
}

/// A real transform is the last of `axes`. It is the first step, or the last of an inverse.
Value transformed_over(Value x, const MaybeNumbers& lengths, const Axes& listed, const Norm& norm,
                       Signal signal, bool is_inverse) {
  std::vector<int> axes(lengths ? lengths->each.size() : x.ndim());
  std::iota(axes.begin(), axes.end(), -static_cast<int>(axes.size()));
  axes = listed.value_or(axes);
  if (lengths && lengths->each.size() != axes.size())
    fail(x, ErrorKind::Value, "Shape and axes have different lengths.");
  if (axes.empty() && signal == Signal::Real)
    fail(x, ErrorKind::Index, "a real transform needs an axis");
  const Value given = x;
  const bool goes_up = signal == Signal::Real && is_inverse;
  for (std::size_t step = 0; step < axes.size(); ++step) {
    const std::size_t i = goes_up ? step : axes.size() - 1 - step;
    Maybe n;
    if (lengths) n = select(lengths->each[i] == -1, given.shape(axes[i]), lengths->each[i]);
    x = transformed(x, n, axes[i], norm, i + 1 == axes.size() ? signal : Signal::Complex,
                    is_inverse);
  }
  return x;
}

Object delivered(const Value& result, const Maybe& out) {
  if (out) assign_result(*out, result);
  return out.value_or(result);
}

Value shifted(const Value& given, const Axes& axes, int direction) {
  Value x = copy(given);
  std::vector<int> all(x.ndim());
  std::iota(all.begin(), all.end(), 0);
  for (const int axis : axes.value_or(all))
    x = use("np.roll", {x, direction * quotient(x.shape(axis), 2), axis});
  return x;
}

Value frequencies(const Value& length, const Value& spacing, bool is_half) {
  if (!is_integer(length.dtype())) fail(length, ErrorKind::Value, "n should be an integer");
  const Value n = integer(length);
  const Value step = 1.0 / (n * spacing);
  const Value k = indices_to(is_half ? quotient(n, 2) + 1 : empty(context_of(n), {n}).shape(0));
  return (is_half ? k : where(2 * k < n, k, k - n)) * step;
}

}  // namespace

void define_fourier(const Topic& define) {
  for (const bool is_inverse : {false, true}) {
    const std::string prefix = is_inverse ? "fft.i" : "fft.";
    for (const auto& [name, kind] :
         {std::pair("fft", Signal::Complex), {"rfft", Signal::Real}, {"hfft", Signal::Hermitian}}) {
      const Signal signal = kind;
      define(prefix + name, "a, n=None, axis=-1, norm=None, out=None",
             [=](const Value& a, const Maybe& n, int axis, const Norm& norm, const Maybe& out) {
               return delivered(transformed(a, n, axis, norm, signal, is_inverse), out);
             });
      if (signal == Signal::Hermitian) continue;
      for (const bool is_plane : {false, true}) {
        define(prefix + name + (is_plane ? "2" : "n"), "a, s=None, axes=None, norm=None, out=None",
               [=](const Value& a, const MaybeNumbers& s, const Axes& axes, const Norm& norm,
                   const Maybe& out) {
                 const Axes chosen = is_plane && !axes ? std::vector{-2, -1} : axes;
                 return delivered(transformed_over(a, s, chosen, norm, signal, is_inverse), out);
               });
      }
    }
    define(prefix + "fftshift", "x, axes=None",
           [=](const Value& x, const Axes& axes) { return shifted(x, axes, is_inverse ? -1 : 1); });
  }
  for (const bool is_half : {false, true}) {
    define(is_half ? "fft.rfftfreq" : "fft.fftfreq", "n, d=1.0",
           [=](const Value& n, const Value& d) { return frequencies(n, d, is_half); });
  }
}

}  // namespace tilestitch::composite
