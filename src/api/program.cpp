// All of `Program` that needs no compiler.
#include "tilestitch/program.h"

#include <algorithm>
#include <bit>

#include "api/state.h"
#include "dist/session.h"
#include "os/files.h"
#include "program/arguments.h"
#include "program/real_form.h"
#include "runtime/launch.h"
#include "runtime/ranks.h"
#include "tileops/library.h"

namespace tilestitch {
namespace {

struct BoundClosure : abi::Closure {
  /// The interpreter gives no context.
  static bool call(const abi::Closure* self, const abi::Word* arguments, abi::Context* context) {
    try {
      static_cast<const BoundClosure*>(self)->function(arguments);
      return true;
    } catch (...) {
      if (context == nullptr) throw;
      static_cast<runtime::TaskContext*>(context)->error = std::current_exception();
      return false;
    }
  }

  std::function<void(const abi::Word*)> function;
};

/// The caller's arguments, with the program's constants and closures among them.
class Completed {
 public:
  Completed(const std::vector<Constant>& constants,
            const std::map<int, std::shared_ptr<const abi::Closure>>& closures,
            const Arguments& given)
      : constants_(constants),
        arrays_(given.arrays.begin(), given.arrays.end()),
        scalars_(given.scalars.begin(), given.scalars.end()) {
    for (const auto& [position, closure] : closures) {
      scalars_.insert(scalars_.begin() + position,
                      Scalar::of_integer(std::bit_cast<std::int64_t>(closure.get())));
    }
    for (const Constant& constant : constants) {
      arrays_.insert(arrays_.begin() + constant.parameter, constant.array);
    }
  }

  Arguments arguments() const { return {arrays_, scalars_}; }

  /// Makes a view count only the caller's arrays, or own the constant that it is a view of.
  void renumber(Array& view) const {
    const auto next =
        std::ranges::lower_bound(constants_, *view.argument, {}, &Constant::parameter);
    if (next != constants_.end() && next->parameter == *view.argument) {
      view.owner = next->array.owner;
      view.argument.reset();
    } else {
      *view.argument -= static_cast<int>(next - constants_.begin());
    }
  }

 private:
  const std::vector<Constant>& constants_;
  std::vector<ArrayRef> arrays_;
  std::vector<Scalar> scalars_;
};

/// The parameter of the whole signature that is the caller's array number `position`.
int parameter_at(int position, const std::vector<Constant>& constants) {
  for (const Constant& constant : constants) position += constant.parameter <= position ? 1 : 0;
  return position;
}

void check_constant(const Signature& signature, int position, const ArrayRef& array) {
  if (position < 0 || position >= std::ssize(signature.arrays)) {
    throw Error(ErrorKind::Value, "cannot save array " + std::to_string(position) +
                                      " as a constant: the program takes " +
                                      std::to_string(signature.arrays.size()));
  }
  const ArrayParameter& parameter = signature.arrays[position];
  if (std::ranges::count(signature.sites, position, &dist::Site::group) > 0) {
    throw Error(ErrorKind::Value,
                "cannot save the group " + parameter.name + " in the file; pass it as an argument");
  }
  if (parameter.written) {
    throw Error(ErrorKind::Value, "cannot save " + parameter.name +
                                      " in the file, because the program writes it; pass it as "
                                      "an argument");
  }
  check_arguments({.arrays = {parameter}}, {.arrays = {&array, 1}});
}

}  // namespace

Program::State::State(SavedProgram saved)
    : contents(std::move(saved)),
      signature(contents.signature),
      has_complex(tilestitch::has_complex(signature)) {
  for (auto at = contents.constants.rbegin(); at != contents.constants.rend(); ++at) {
    signature.arrays.erase(signature.arrays.begin() + at->parameter);
    for (dist::Site& site : signature.sites) site.group -= site.group > at->parameter ? 1 : 0;
  }
}

void Program::State::bind_closures(
    const std::map<int, std::function<void(const abi::Word*)>>& functions) {
  for (const auto& [position, function] : functions) {
    signature.scalars.erase(signature.scalars.begin() + (position - std::ssize(closures)));
    closures[position] =
        std::make_shared<BoundClosure>(BoundClosure{{BoundClosure::call}, function});
  }
}

std::optional<std::string> Program::State::start_saved_code() {
  if (!contents.code) return "it holds no native code for a processor";
  if (auto obstacle = obstacle_to(*contents.code)) return obstacle;
  try {
    auto executable = std::make_shared<Executable>(load_code(*contents.code));
    executable->library = &tile::host_library();
    launcher = std::make_unique<runtime::Runner>(std::move(executable));
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

Program Program::load(const std::filesystem::path& path) {
  auto state = std::make_shared<State>(read_program(path));
  if (const auto obstacle = state->start_saved_code()) {
    throw Error(ErrorKind::Compile,
                "cannot run " + path.string() + ": " + *obstacle +
                    ". Rebuild it: load it with CompileOptions or from Python, and save it again.");
  }
  return Program(std::move(state));
}

void Program::save(const std::filesystem::path& path, const SaveOptions& options) const {
  SavedProgram saved = state_->contents;
  saved.release = release();
  if (state_->encode_ir) saved.ir = state_->encode_ir();
  for (const auto& [key, value] : options.metadata) saved.metadata[key] = value;
  for (const auto& [position, array] : options.constants) {
    check_constant(state_->signature, position, array);
    const int parameter = parameter_at(position, state_->contents.constants);
    saved.constants.push_back(Constant::copy_of(saved.signature, parameter, array));
  }
  std::ranges::sort(saved.constants, {}, &Constant::parameter);
  os::AtomicFile file(path);
  file.write(encode(saved));
  file.commit();
}

const Signature& Program::signature() const { return state_->signature; }
const Metadata& Program::metadata() const { return state_->contents.metadata; }
std::string Program::explain() const { return state_->contents.explanation; }

std::vector<Result> Program::run(const Arguments& arguments, const RunOptions& options,
                                 Stats* stats) const {
  if (state_->signature.sites.empty()) return state_->run(arguments, options, stats, nullptr);
  dist::Session session = dist::Session::of_program(state_->contents.name, state_->signature,
                                                    arguments.arrays, options.interrupted);
  std::vector<Result> results;
  session.run([&] { results = state_->run(arguments, options, stats, &session); });
  return results;
}

void Program::State::check(const Arguments& arguments) const {
  check_arguments(signature, arguments);
  for (std::size_t i = 0; i < arguments.arrays.size(); ++i) {
    const std::optional<int> gpu = arguments.arrays[i].gpu;
    if (const auto obstacle = gpu ? launcher->obstacle_to_device_arrays() : std::nullopt) {
      throw Error(ErrorKind::Type, "argument " + signature.arrays[i].name + " is on cuda:" +
                                       std::to_string(*gpu) + ", but " + *obstacle);
    }
  }
}

std::vector<Result> Program::State::run(const Arguments& arguments, const RunOptions& options,
                                        Stats* stats, runtime::Ranks* ranks) const {
  check(arguments);
  if (contents.constants.empty() && closures.empty() && !has_complex)
    return launcher->run(arguments, options, stats, ranks);
  const Completed completed(contents.constants, closures, arguments);
  std::vector<Result> results = complex_results(
      signature,
      launcher->run(RealArguments(completed.arguments()).arguments(), options, stats, ranks));
  for (Result& result : results) {
    if (auto* view = std::get_if<Array>(&result); view && view->argument) completed.renumber(*view);
  }
  return results;
}

std::optional<std::int64_t> Program::memory_needed(const Arguments& arguments) const {
  state_->check(arguments);
  const Completed all(state_->contents.constants, state_->closures, arguments);
  return state_->launcher->memory_needed(RealArguments(all.arguments()).arguments());
}

}  // namespace tilestitch
