// Dependent tasks on Taskflow: built and run at each call, or built once and replayed.
#include <array>
#include <taskflow/taskflow.hpp>

#include "peer.h"

static tf::Executor executor;

struct Chain {
    uint64_t counter;
    tf::Taskflow flow;

    explicit Chain(size_t tasks) {
        tf::Task previous;
        for (size_t index = 0; index < tasks; index++) {
            tf::Task task = flow.emplace([this] { counter++; });
            if (index > 0) task.succeed(previous);
            previous = task;
        }
    }

    uint64_t run() {
        counter = 0;
        executor.run(flow).wait();
        return counter;
    }
};

struct Stencil {
    static constexpr size_t W = GRAPH_WIDTH;
    uint64_t cells[2][W];
    size_t steps;
    tf::Taskflow flow;

    explicit Stencil(size_t tasks) : steps(tasks / W) {
        std::array<tf::Task, W> previous, current;
        for (uint32_t step = 0; step < steps; step++) {
            for (uint32_t cell = 0; cell < W; cell++) {
                // The captures fit inside a std::function, which then allocates nothing.
                current[cell] = flow.emplace([this, step, cell] {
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
    }

    uint64_t run() {
        for (size_t cell = 0; cell < W; cell++) cells[0][cell] = cell;
        executor.run(flow).wait();
        return cells[steps % 2][0];
    }
};

template <class Graph> static uint64_t replay(size_t tasks) {
    static Graph graph(tasks);
    return graph.run();
}

uint64_t launch_chain(size_t tasks) { return Chain(tasks).run(); }
uint64_t launch_graph(size_t tasks) { return Stencil(tasks).run(); }
uint64_t launch_replayed_chain(size_t tasks) { return replay<Chain>(tasks); }
uint64_t launch_replayed_graph(size_t tasks) { return replay<Stencil>(tasks); }
