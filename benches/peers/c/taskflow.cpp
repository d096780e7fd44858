// Dependent tasks on Taskflow. Each call builds its graph and runs it once.
#include <array>
#include <taskflow/taskflow.hpp>

#include "peer.h"

static tf::Executor executor;

uint64_t launch_chain(size_t tasks) {
    uint64_t counter = 0;
    tf::Taskflow flow;
    tf::Task previous;
    for (size_t index = 0; index < tasks; index++) {
        tf::Task task = flow.emplace([&counter] { counter++; });
        if (index > 0) task.succeed(previous);
        previous = task;
    }
    executor.run(flow).wait();
    return counter;
}

uint64_t launch_graph(size_t tasks) {
    constexpr size_t W = GRAPH_WIDTH;
    uint64_t cells[2][W] = {{0, 1, 2, 3}};
    tf::Taskflow flow;
    std::array<tf::Task, W> previous, current;
    for (uint32_t step = 0; step < tasks / W; step++) {
        for (uint32_t cell = 0; cell < W; cell++) {
            // The captures fit inside a std::function, which then allocates nothing.
            current[cell] = flow.emplace([&cells, step, cell] {
                const uint64_t *from = cells[step % 2];
                cells[(step + 1) % 2][cell] =
                    graph_mix(from[(cell + W - 1) % W], from[cell], from[(cell + 1) % W]);
            });
            if (step > 0)
                current[cell].succeed(previous[(cell + W - 1) % W], previous[cell],
                                      previous[(cell + 1) % W]);
        }
        previous = current;
    }
    executor.run(flow).wait();
    return cells[tasks / W % 2][0];
}
