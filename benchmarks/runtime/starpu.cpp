// StarPU's sequential task flow, with a handle for each cell.
#include <starpu.h>

#include <memory>
#include <stdexcept>

#include "workload.h"

namespace bench {
namespace {

/// StarPU's workers poll, so they are paused while another runtime is measured.
struct Session {
  explicit Session(int threads) {
    starpu_conf configuration;
    starpu_conf_init(&configuration);
    configuration.ncpus = threads;
    configuration.ncuda = configuration.nopencl = 0;
    if (starpu_init(&configuration) != 0) throw std::runtime_error("StarPU did not start");
    starpu_pause();
  }
  ~Session() {
    starpu_resume();
    starpu_shutdown();
  }
};

class Flow {
 public:
  Flow(const Workload& workload, Rows& rows)
      : workload_(workload), rows_(rows), handles_(rows.cells.size()) {
    starpu_resume();
    for (std::size_t i = 0; i < handles_.size(); ++i) {
      starpu_variable_data_register(&handles_[i], STARPU_MAIN_RAM,
                                    reinterpret_cast<std::uintptr_t>(&rows.cells[i]), sizeof(Cell));
    }
    starpu_codelet_init(&codelet_);
    codelet_.cpu_funcs[0] = run_task;
    codelet_.nbuffers = STARPU_VARIABLE_NBUFFERS;
    for (std::int64_t i = 0; i < workload.tasks(); ++i) {
      places_.push_back({this, i / workload.width, i % workload.width});
    }
  }

  ~Flow() {
    for (const starpu_data_handle_t handle : handles_) starpu_data_unregister(handle);
    starpu_pause();
  }

  void run() {
    for (Place& place : places_) submit(place);
    starpu_task_wait_for_all();
  }

 private:
  struct Place {
    Flow* flow;
    std::int64_t step;
    std::int64_t column;
  };

  static void run_task(void**, void* argument) {
    const auto [flow, step, column] = *static_cast<Place*>(argument);
    flow->workload_.run_task(step, column, flow->rows_.at(step), flow->rows_.at(step + 1));
  }

  void submit(Place& place) {
    const auto handle = [&](std::int64_t step, std::int64_t column) {
      return handles_[step % 2 * workload_.width + column];
    };
    accesses_.assign(1, {handle(place.step + 1, place.column), STARPU_W});
    workload_.for_each_input(place.step, place.column, [&](std::int64_t input) {
      accesses_.push_back({handle(place.step, input), STARPU_R});
    });
    if (starpu_task_insert(&codelet_, STARPU_DATA_MODE_ARRAY, accesses_.data(),
                           static_cast<int>(accesses_.size()), STARPU_CL_ARGS_NFREE, &place,
                           sizeof place, 0) != 0) {
      throw std::runtime_error("StarPU refused a task");
    }
  }

  const Workload& workload_;
  Rows& rows_;
  std::vector<starpu_data_handle_t> handles_;
  starpu_codelet codelet_;
  std::vector<Place> places_;
  std::vector<starpu_data_descr> accesses_;
};

}  // namespace

Runtime starpu(int threads) {
  return {"StarPU",
          [session = std::make_shared<Session>(threads)](const Workload& workload, Rows& rows) {
            return [flow = std::make_shared<Flow>(workload, rows)] { flow->run(); };
          }};
}

}  // namespace bench
