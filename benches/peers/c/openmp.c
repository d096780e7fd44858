/* The kernels as scalar C under OpenMP. */
#include <string.h>

#include "peer.h"

void triad(size_t n, float *out, const float *b, const float *c) {
#pragma omp parallel for simd
    for (size_t i = 0; i < n; i++) out[i] = b[i] + TRIAD_SCALE * c[i];
}

void dot(size_t n, float *out, const float *x, const float *y) {
    float sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
    for (size_t i = 0; i < n; i++) sum += x[i] * y[i];
    *out = sum;
}

void black_scholes(size_t n, float *out, const float *spot, const float *strike, const float *years) {
#pragma omp parallel for simd
    for (size_t i = 0; i < n; i++) out[i] = call_price(spot[i], strike[i], years[i]);
}

void mandelbrot(size_t side, uint32_t *out) {
#pragma omp parallel for schedule(dynamic)
    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < side; x++) out[y * side + x] = escape_steps(x, y, side);
}

void nbody(size_t n, float *out, const float *x, const float *y, const float *z, const float *mass) {
#pragma omp parallel for
    for (size_t i = 0; i < n; i++) {
        float ax = 0, ay = 0, az = 0;
#pragma omp simd reduction(+ : ax, ay, az)
        for (size_t j = 0; j < n; j++) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float factor = pull(dx, dy, dz, mass[j]);
            ax += dx * factor, ay += dy * factor, az += dz * factor;
        }
        out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
    }
}

void stencil(size_t side, float *out, const float *grid) {
#pragma omp parallel for
    for (size_t y = 0; y < side; y++) {
        size_t first = y * side, last = first + side - 1;
        if (y == 0 || y == side - 1) {
            memcpy(out + first, grid + first, side * sizeof *out);
            continue;
        }
        out[first] = grid[first], out[last] = grid[last];
#pragma omp simd
        for (size_t i = first + 1; i < last; i++)
            out[i] = 0.2f * (grid[i] + grid[i - 1] + grid[i + 1] + grid[i - side] + grid[i + side]);
    }
}

void histogram(size_t n, uint32_t *out, const uint8_t *bytes) {
    memset(out, 0, 256 * sizeof *out);
#pragma omp parallel for reduction(+ : out[ : 256])
    for (size_t i = 0; i < n; i++) out[bytes[i]]++;
}

/* Square tiles, summed in a local array, as the OpenCL and Outboard kernels are. */
void sgemm(size_t side, float *out, const float *a, const float *b) {
    enum { TILE = 64 };
#pragma omp parallel for collapse(2)
    for (size_t top = 0; top < side; top += TILE)
        for (size_t left = 0; left < side; left += TILE) {
            float sums[TILE][TILE] = {0}, b_tile[TILE][TILE];
            for (size_t depth = 0; depth < side; depth += TILE) {
                for (size_t k = 0; k < TILE; k++)
                    memcpy(b_tile[k], b + (depth + k) * side + left, sizeof b_tile[k]);
                for (size_t y = 0; y < TILE; y++)
                    for (size_t k = 0; k < TILE; k++) {
                        float factor = a[(top + y) * side + depth + k];
                        for (size_t x = 0; x < TILE; x++) sums[y][x] += factor * b_tile[k][x];
                    }
            }
            for (size_t y = 0; y < TILE; y++)
                memcpy(out + (top + y) * side + left, sums[y], sizeof sums[y]);
        }
}

#define PASS(value) _Pragma("omp parallel for simd") for (size_t i = 0; i < n; i++) y[i] = value;

void six_passes(size_t n, float *y, const float *x) { SIX_PASSES(PASS) }
