// The primitive under np.fft.
#include "builder/blocks.h"
#include "builder/complex.h"
#include "builder/slices.h"

namespace tilestitch::builder {

Value fourier(const Value& x, int axis, Transform form, const Value& n, const Value& count,
              const Value& scale) {
  State& state = state_of({x});
  ir::Pool& pool = state.pool();
  const DType real = part_of(x.dtype());
  const bool to_real = form == Transform::ToReal;
  const Extents lengths = checked_shape(state, {n, count});
  const Expr given = extents_of(x)[axis];
  const Expr needed = to_real ? ir::quotient(lengths[0], pool.integer(2)) + 1 : lengths[0];
  Extents extents = extents_of(x);
  extents[axis] = lengths[1];
  Value result = new_array(state, to_real ? real : complex_for(real), extents);

  // What the operand lacks is read from a copy with zeros, which most calls do not need.
  const auto transform = [&](const Value& source) {
    const std::vector<ir::Axis> written = as_pairs(result).data().view.axes;
    const ir::Axis sample = pool.axis(x.ndim() + 1, ir::extent(needed));
    Position from = position_of(axes_over(extents));
    from[axis] = sample.index();
    const auto [re, im] = parts_of(source);
    ir::Compute compute{
        .kind = form == Transform::Forward ? ir::Compute::Kind::Fourier
                                           : ir::Compute::Kind::InverseFourier,
        .inner = {sample},
        .target = load_of(as_pairs(result), position_of(written)),
        .operands = {element(re, from), is_complex(x) ? element(im, from) : number(pool, 0, real),
                     ir::cast(scalar_of(state, scale), real)}};
    for (int i = 0; i < std::ssize(written); ++i) {
      (i == axis || i == x.ndim() ? compute.inner : compute.axes).push_back(written[i]);
    }
    state.append(std::move(compute));
  };
  const Value is_enough = make_weak(state, ir::at_most(needed, given));
  when(is_enough, [&] { transform(x); });
  when(logical_not(is_enough), [&] {
    Shape shape = x.shape();
    shape[axis] = make_weak(state, needed);
    const Value padded = zeros(context_of(x), shape, x.dtype());
    assign(narrow(padded, axis, {pool.integer(0), pool.integer(1), given}), x);
    transform(padded);
  });
  return ordered_like(result, {x});
}

}  // namespace tilestitch::builder
