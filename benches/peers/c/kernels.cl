/* The kernels in scalar OpenCL C, shaped for a CPU. `pocl.c` puts `formulas.h` before this. */

kernel void increment(global ulong *counter) { ++*counter; }

kernel void triad(global float *out, global const float *b, global const float *c) {
    size_t i = get_global_id(0);
    out[i] = b[i] + TRIAD_SCALE * c[i];
}

/* Each item sums a long run: on a CPU, a tree in local memory is many times slower. */
kernel void partial_dots(global float *parts, global const float *x, global const float *y) {
    size_t first = get_global_id(0) * RUN;
    float sum = 0;
    for (size_t i = first; i < first + RUN; i++) sum += x[i] * y[i];
    parts[get_global_id(0)] = sum;
}

kernel void black_scholes(global float *out, global const float *spot, global const float *strike,
                          global const float *years) {
    size_t i = get_global_id(0);
    out[i] = call_price(spot[i], strike[i], years[i]);
}

kernel void mandelbrot(global uint *out) {
    size_t x = get_global_id(0), y = get_global_id(1), side = get_global_size(0);
    out[y * side + x] = escape_steps(x, y, side);
}

kernel void nbody(global float *out, global const float *x, global const float *y,
                  global const float *z, global const float *mass) {
    size_t i = get_global_id(0), n = get_global_size(0);
    float ax = 0, ay = 0, az = 0;
    for (size_t j = 0; j < n; j++) {
        float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        float factor = pull(dx, dy, dz, mass[j]);
        ax += dx * factor, ay += dy * factor, az += dz * factor;
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

kernel void stencil(global float *out, global const float *grid) {
    size_t x = get_global_id(0), y = get_global_id(1), side = get_global_size(0), i = y * side + x;
    if (x == 0 || y == 0 || x == side - 1 || y == side - 1)
        out[i] = grid[i];
    else
        out[i] = 0.2f * (grid[i] + grid[i - 1] + grid[i + 1] + grid[i - side] + grid[i + side]);
}

/* Private counts over a long run, for the same reason. */
kernel void histogram(global uint *out, global const uchar *bytes) {
    size_t first = get_global_id(0) * RUN;
    uint counts[256] = {0};
    for (size_t i = first; i < first + RUN; i++) counts[bytes[i]]++;
    for (int bin = 0; bin < 256; bin++) atomic_add(out + bin, counts[bin]);
}

kernel void sgemm(global float *out, global const float *a, global const float *b) {
    local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    size_t x = get_local_id(0), y = get_local_id(1), side = get_global_size(0);
    size_t column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (size_t depth = 0; depth < side; depth += TILE) {
        a_tile[y][x] = a[row * side + depth + x];
        b_tile[y][x] = b[(depth + y) * side + column];
        barrier(CLK_LOCAL_MEM_FENCE);
#if __clang_major__ >= 16 /* six times faster on PoCL 7.1, and thirty times slower on 3.1 */
#pragma unroll
#endif
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * side + column] = sum;
}

/* Defines `pass_0` to `pass_5`. */
#define PASTE(left, right) left##right
#define NAMED(number) PASTE(pass_, number)
#define PASS(value) \
    kernel void NAMED(__COUNTER__)(global float *y, global const float *x) { size_t i = get_global_id(0); y[i] = value; }
SIX_PASSES(PASS)
