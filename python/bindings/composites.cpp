// The composite functions, as the front end calls them.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "composite/table.h"
#include "module.h"
#include "numpy.h"

namespace tilestitch::python {
namespace {

Object object_from(nb::handle given) {
  if (given.is_none()) return {};
  if (nb::isinstance<Value>(given)) return nb::cast<Value>(given);
  if (nb::isinstance<nb::str>(given)) return nb::cast<std::string>(given);
  if (!nb::isinstance<nb::list>(given)) return nb::cast<DType>(given);
  Object::Sequence items;
  for (const nb::handle item : given) items.push_back(object_from(item));
  return items;
}

/// A sequence is a tuple.
nb::object python_object(const Object& object) {
  if (const auto* value = std::get_if<Value>(&object.held)) return nb::cast(*value);
  if (object.held.index() == 0) return nb::none();
  nb::list items;
  for (const Object& item : object.items()) items.append(python_object(item));
  return nb::tuple(items);
}

}  // namespace

void bind_composites(nb::module_& module) {
  module.def("composites", [] {
    std::map<std::string, std::pair<std::string, std::string>> table;
    for (const auto& [name, entry] : composite::definitions())
      table[name] = {entry.topic, entry.parameters};
    return table;
  });
  module.def("call_named", [](const Context& context, std::string_view name,
                              const nb::list& positional, const nb::dict& keywords) {
    Keywords named;
    for (const auto [key, item] : keywords)
      named.emplace_back(nb::cast<std::string>(key), object_from(item));
    return python_object(call_named(context, name, object_from(positional).items(), named));
  });
}

}  // namespace tilestitch::python
