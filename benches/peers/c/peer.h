/* What a C or C++ peer may export. `src/bin/c-peer.rs` loads it, times it and checks its results.
 * A process calls one function, always with the same arguments, and the first call is not timed:
 * a peer sets itself up there. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "formulas.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each task adds one to a counter that starts at zero, and the counter is returned. */
uint64_t launch_empty(size_t tasks);  /* waits for each */
uint64_t launch_stream(size_t tasks); /* queues them in order, then waits once */
uint64_t launch_chain(size_t tasks);  /* each depends on the one before */

/* The stencil graph of `workloads::graph`. Returns the first cell. */
uint64_t launch_graph(size_t tasks);
/* The chain and the graph, built at the first call and only run at the others. */
uint64_t launch_replayed_chain(size_t tasks);
uint64_t launch_replayed_graph(size_t tasks);
enum { GRAPH_WIDTH = 4 };
static inline uint64_t graph_mix(uint64_t left, uint64_t middle, uint64_t right) {
    return left + 3 * middle + 5 * right + 1;
}

/* Give `host` to the device and take it back. They return where the bytes came back to. */
uint8_t *borrowed_round_trip(size_t len, uint8_t *host);
uint8_t *owned_round_trip(size_t len, uint8_t *host);

/* The kernels of `workloads::problem`. */
void triad(size_t n, float *out, const float *b, const float *c);
void dot(size_t n, float *out, const float *x, const float *y);
void black_scholes(size_t n, float *out, const float *spot, const float *strike, const float *years);
void mandelbrot(size_t side, uint32_t *out);
void nbody(size_t n, float *out, const float *x, const float *y, const float *z, const float *mass);
void stencil(size_t side, float *out, const float *grid);
void histogram(size_t n, uint32_t *out, const uint8_t *bytes);
void six_passes(size_t n, float *y, const float *x);
void sgemm(size_t side, float *out, const float *a, const float *b);

#ifdef __cplusplus
}
#endif
