// Values, operations and control flow, as the front end calls them.
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "builder/front_end.h"
#include "module.h"
#include "numpy.h"
#include "program/limits.h"
#include "tilestitch/dist.h"
#include "tilestitch/flow.h"
#include "tilestitch/ops.h"
#include "variant.h"

namespace tilestitch::python {
namespace {

using namespace nb::literals;
using OptionalValue = std::optional<Value>;

Value literal(nb::handle number, bool weak) {
  // A constant may need the last bit of a uint64, as those of hashes do.
  if (std::uint64_t bits = 0; weak && nb::try_cast(number, bits, false) && (bits >> 63) != 0) {
    return Value(Scalar::of_integer(static_cast<std::int64_t>(bits), DType::UInt64),
                 Value::Kind::Weak);
  }
  const std::optional<Scalar> scalar = scalar_from(number);
  if (!scalar) {
    throw Error(ErrorKind::Type, std::string("a scalar of type ") + nb::inst_name(number).c_str() +
                                     " is unsupported");
  }
  return Value(*scalar, weak ? Value::Kind::Weak : Value::Kind::Scalar);
}

nb::object constant(const Value& value) {
  const std::optional<Scalar> number = value.constant();
  return number ? to_python(*number, value.kind() == Value::Kind::Weak) : nb::none();
}

void bind_enumerations(nb::module_& module) {
  nb::enum_<Ufunc> ufuncs(module, "Ufunc");
#define TILESTITCH_VALUE(enumerator, function) ufuncs.value(#function, Ufunc::enumerator);
  TILESTITCH_UFUNCS(TILESTITCH_VALUE)
#undef TILESTITCH_VALUE
  nb::enum_<Reduction> reductions(module, "Reduction");
#define TILESTITCH_VALUE(enumerator, function) reductions.value(#function, Reduction::enumerator);
  TILESTITCH_REDUCTIONS(TILESTITCH_VALUE)
#undef TILESTITCH_VALUE
  nb::enum_<PadMode>(module, "PadMode")
      .value("constant", PadMode::Constant)
      .value("edge", PadMode::Edge)
      .value("reflect", PadMode::Reflect)
      .value("symmetric", PadMode::Symmetric)
      .value("wrap", PadMode::Wrap);
  nb::enum_<Side>(module, "Side").value("left", Side::Left).value("right", Side::Right);
  nb::enum_<GeluForm>(module, "GeluForm")
      .value("none", GeluForm::Exact)
      .value("tanh", GeluForm::Tanh);
}

void bind_communication(nb::module_& module) {
  nb::enum_<dist::Combine>(module, "Combine")
      .value("sum", dist::Combine::Sum)
      .value("prod", dist::Combine::Prod)
      .value("max", dist::Combine::Max)
      .value("min", dist::Combine::Min);
  module.def("group_rank", dist::rank);
  module.def("group_size", dist::size);
  module.def("all_reduce", dist::all_reduce);
  module.def("all_gather", dist::all_gather);
  module.def("reduce_scatter", dist::reduce_scatter);
  module.def("broadcast", dist::broadcast);
  module.def("all_to_all", [](const Value& group, const Value& x, const Value& counts) {
    const dist::Received received = dist::all_to_all(group, x, counts);
    return std::pair(received.rows, received.counts);
  });
  module.def("put", dist::put);
  module.def("get", dist::get);
  module.def("signal", dist::signal);
  module.def("wait_until", dist::wait_until);
}

}  // namespace

void bind_values(nb::module_& module) {
  nb::enum_<Value::Kind>(module, "Kind")
      .value("Array", Value::Kind::Array)
      .value("Scalar", Value::Kind::Scalar)
      .value("Weak", Value::Kind::Weak);
  nb::class_<Value>(module, "Value")
      .def_prop_ro("kind", &Value::kind)
      .def_prop_ro("dtype", &Value::dtype)
      .def_prop_ro("ndim", &Value::ndim)
      .def_prop_ro("name", &Value::name)
      .def("shape", nb::overload_cast<>(&Value::shape, nb::const_))
      .def("size", &Value::size)
      .def("constant", constant)
      .def("named", &Value::named);
  nb::class_<Slice>(module, "Slice")
      .def(nb::init<OptionalValue, OptionalValue, OptionalValue>(), "start"_a.none(),
           "stop"_a.none(), "step"_a.none());
  nb::class_<NewAxis>(module, "NewAxis").def(nb::init<>());
  nb::class_<Ellipsis>(module, "Dots").def(nb::init<>());
  nb::class_<Context>(module, "Context").def("adopt", &Context::adopt);
  module.def("literal", literal);
  module.def("is_supported", [](nb::handle dtype) { return dtype_from(dtype).has_value(); });
}

void bind_operations(nb::module_& module) {
  bind_enumerations(module);
  bind_communication(module);
  module.def("call", [](Ufunc ufunc, const std::vector<Value>& operands, OptionalValue out,
                        std::optional<DType> dtype) {
    return call(ufunc, operands, {std::move(out), dtype});
  });
  module.def("reduce", [](Reduction reduction, const Value& x, std::optional<std::vector<int>> axis,
                          bool keepdims, std::optional<DType> dtype, std::int64_t ddof,
                          OptionalValue initial) {
    return reduce(reduction, x, {std::move(axis), keepdims, dtype, ddof, std::move(initial)});
  });
  module.def("ufunc_outer", nb::overload_cast<Ufunc, const Value&, const Value&>(outer));
  module.def("outer", nb::overload_cast<const Value&, const Value&>(outer));
  module.def("assign",
             nb::overload_cast<const Value&, const std::vector<Index>&, const Value&>(assign));
  module.def("complex_of", builder::complex_from);
  module.def("call_c", builder::call_c);
  module.def("strides_of", builder::strides_of);
  module.def("strides_in_numpy", builder::strides_in_numpy);
  module.def("is_writable", builder::is_writable);
  module.def("set_handled", builder::set_handled);
  module.def("count_of_stores", builder::count_of_stores);
  module.def("wrapped_as", builder::wrapped_as);
  module.def("standing_for", builder::standing_for);
  module.def("ordered_like", builder::ordered_like);
  module.def("diagonal", builder::diagonal);
  module.def("sliding_windows", builder::sliding_windows);
  module.def("packed_matmul", builder::packed_matmul);
  module.attr("RESERVED_BYTES") = kReservedBytes;
  module.def("forbid_changes", builder::forbid_changes);
  module.def("watcher_of", builder::watcher_of);
  module.def("differentiate", builder::differentiate);
  module.def("weighted_sum", builder::weighted_sum);
  module.def("stopped", builder::stopped);
  module.def("with_rule", builder::with_rule);

  // clang-format off
#define TILESTITCH_FUNCTIONS(X)                                                                 \
  X(operate) X(call_math) X(update_at) X(where) X(clip) X(astype) X(result_type) X(to_bool)     \
  X(to_int) X(to_float) X(item) X(lesser_of) X(greater_of) X(subscript) X(assign_result)        \
  X(transpose) X(swapaxes) X(reshape) X(ravel) X(squeeze) X(expand_dims)            \
  X(broadcast_to) X(flip) X(split) X(split_at) X(view) X(take) X(take_along_axis)               \
  X(flatnonzero) X(nonzero) X(empty) X(zeros) X(ones) X(full) X(arange) X(linspace) X(eye)      \
  X(copy) X(ascontiguousarray) X(concatenate) X(stack) X(hstack) X(vstack) X(repeat) X(tril)    \
  X(triu) X(pad) X(cumsum) X(cumprod) X(matmul) X(dot) X(einsum) X(sort) X(argsort)             \
  X(searchsorted) X(cov) X(bincount) X(histogram) X(sigmoid) X(silu) X(gelu) X(softmax)         \
  X(rms_norm) X(layer_norm) X(topk) X(accumulate) X(select)
  // clang-format on
#define TILESTITCH_FUNCTION(name) module.def(#name, tilestitch::name);
  TILESTITCH_FUNCTIONS(TILESTITCH_FUNCTION)
#undef TILESTITCH_FUNCTION
}

void bind_flow(nb::module_& module) {
  [[maybe_unused]] const nb::class_<Layout> layout(module, "Layout");
  nb::class_<Range>(module, "Range").def(nb::init<Value, Value, Value>());
  nb::class_<Flow::Variable>(module, "Variable")
      .def(nb::init<std::string, Flow::Values, bool, bool>());
  [[maybe_unused]] const nb::class_<Built> opaque(module, "Function");
  nb::class_<Flow, Context>(module, "Flow")
      .def(nb::init<>())
      .def("array", &Flow::array)
      .def("scalar", &Flow::scalar)
      .def("set_place", &Flow::set_place)
      .def("set_caller", &Flow::set_caller)
      .def("check", &Flow::check)
      .def("open_scope", &Flow::open_scope)
      .def("open_if", &Flow::open_if)
      .def("open_else", &Flow::open_else)
      .def("leave", &Flow::leave)
      .def("close", &Flow::close)
      .def("open_loop", &Flow::open_loop)
      .def("close_loop", &Flow::close_loop)
      .def("mark", &Flow::mark)
      .def("roll_back", &Flow::roll_back)
      .def("finish", [](Flow& flow, const std::vector<Flow::Variable>& results) {
        return Built{flow.finish(results)};
      });
}

}  // namespace tilestitch::python
