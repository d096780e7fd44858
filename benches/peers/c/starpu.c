/* Dependent tasks on StarPU, which like Outboard orders them by the data they touch. */
#include <starpu.h>

#include "peer.h"

#define VALUE(buffer) (*(uint64_t *)STARPU_VARIABLE_GET_PTR(buffer))

static void increment(void *buffers[], void *unused) { VALUE(buffers[0])++; }

static void mix(void *buffers[], void *unused) {
    VALUE(buffers[3]) = graph_mix(VALUE(buffers[0]), VALUE(buffers[1]), VALUE(buffers[2]));
}

static struct starpu_codelet increment_codelet = {
    .cpu_funcs = {increment}, .nbuffers = 1, .modes = {STARPU_RW}};
static struct starpu_codelet mix_codelet = {
    .cpu_funcs = {mix}, .nbuffers = 4, .modes = {STARPU_R, STARPU_R, STARPU_R, STARPU_W}};

static starpu_data_handle_t share(uint64_t *value) {
    if (!starpu_is_initialized() && starpu_init(NULL) != 0) abort();
    starpu_data_handle_t handle;
    starpu_variable_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)value, sizeof *value);
    return handle;
}

static void submit(struct starpu_codelet *codelet, const starpu_data_handle_t *handles) {
    struct starpu_task *task = starpu_task_create();
    task->cl = codelet;
    for (int index = 0; index < codelet->nbuffers; index++) task->handles[index] = handles[index];
    if (starpu_task_submit(task) != 0) abort();
}

uint64_t launch_chain(size_t tasks) {
    uint64_t counter = 0;
    starpu_data_handle_t handle = share(&counter);
    for (size_t task = 0; task < tasks; task++) submit(&increment_codelet, &handle);
    starpu_data_unregister(handle); /* waits for the tasks */
    return counter;
}

uint64_t launch_graph(size_t tasks) {
    enum { W = GRAPH_WIDTH };
    uint64_t cells[2][W] = {{0, 1, 2, 3}};
    starpu_data_handle_t handles[2][W];
    for (int cell = 0; cell < 2 * W; cell++)
        handles[cell / W][cell % W] = share(&cells[cell / W][cell % W]);
    for (size_t step = 0; step < tasks / W; step++) {
        starpu_data_handle_t *from = handles[step % 2], *to = handles[(step + 1) % 2];
        for (int cell = 0; cell < W; cell++)
            submit(&mix_codelet, (starpu_data_handle_t[]){from[(cell + W - 1) % W], from[cell],
                                                          from[(cell + 1) % W], to[cell]});
    }
    for (int cell = 0; cell < 2 * W; cell++) starpu_data_unregister(handles[cell / W][cell % W]);
    return cells[tasks / W % 2][0];
}
