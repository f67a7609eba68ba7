// Runs a program's calls in the interpreter.
#pragma once

#include <utility>

#include "ir/interpreter.h"
#include "runtime/in_order.h"
#include "runtime/launcher.h"

namespace tilestitch::driver {

class Interpreting final : public runtime::Launcher {
 public:
  explicit Interpreting(ir::Function function) : function_(std::move(function)) {}

  std::optional<std::string> obstacle_to_device_arrays() const override {
    return "the interpreter runs on the host";
  }

  std::vector<Result> run(const Arguments& arguments, const RunOptions& options, Stats* stats,
                          runtime::Ranks* ranks) override {
    if (stats) *stats = {};
    runtime::InOrder exchanges(ranks, function_.signature);
    return ir::interpret(function_, arguments, options.interrupted,
                         [&](const ir::Exchange& exchange, auto buffers, auto values) {
                           exchanges.run(exchange.site, exchange.grain, buffers, values);
                         });
  }

  std::optional<std::int64_t> memory_needed(const Arguments& /*arguments*/) const override {
    return std::nullopt;
  }

 private:
  const ir::Function function_;
};

}  // namespace tilestitch::driver
