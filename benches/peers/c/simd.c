/* The kernels in explicit SIMD, for AVX-512 or AVX2, on OpenMP's threads.
 * Arrays are page-aligned, and sizes are multiples of 64. */
#include <immintrin.h>

#include "peer.h"

#if defined(__AVX512F__)
enum { LANES = 16, SGEMM_ROWS = 4, SGEMM_VECTORS = 4 };
typedef __m512 floats;
#define INTRINSIC(name) _mm512_##name##_ps
#define rough_rsqrt _mm512_rsqrt14_ps
#define rough_reciprocal _mm512_rcp14_ps
#define any(mask) _mm512_test_epi32_mask((__m512i)(mask), (__m512i)(mask))
#elif defined(__AVX2__) && defined(__FMA__)
enum { LANES = 8, SGEMM_ROWS = 6, SGEMM_VECTORS = 2 };
typedef __m256 floats;
#define INTRINSIC(name) _mm256_##name##_ps
#define rough_rsqrt _mm256_rsqrt_ps
#define rough_reciprocal _mm256_rcp_ps
#define any(mask) _mm256_movemask_ps((__m256)(mask))
#else
#error "the hand-written kernels need AVX2 or AVX-512"
#endif

typedef int32_t ints __attribute__((vector_size(sizeof(floats)), may_alias));
#define load INTRINSIC(load)
#define store INTRINSIC(store)
#define splat INTRINSIC(set1)
#define UNROLLED _Pragma("GCC unroll 16")

static inline floats blend(ints mask, floats yes, floats no) {
    return (floats)((mask & (ints)yes) | (~mask & (ints)no));
}

/* The estimates with one Newton step, which is what -ffast-math gives the other peers. */
static inline floats rsqrt(floats x) {
    floats r = rough_rsqrt(x);
    return r * (1.5f - 0.5f * x * r * r);
}

static inline floats reciprocal(floats x) {
    floats r = rough_reciprocal(x);
    return r * (2.0f - x * r);
}

/* For x <= 0: a power of two times a Taylor series of the remainder. */
static inline floats exp_lanes(floats x) {
    const float rounder = 0x1.8p23f;
    x = INTRINSIC(max)(x, splat(-87.0f));
    floats shifted = x * 1.44269504f + rounder, r = x - (shifted - rounder) * 0.69314718f;
    floats high = 1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f)));
    return (floats)((ints)(1.0f + r * (1.0f + r * (0.5f + r * high))) + ((ints)shifted << 23));
}

/* For normal x > 0: the exponent, and the atanh series of a mantissa between 0.707 and 1.414. */
static inline floats ln_lanes(floats x) {
    ints exponent = ((ints)x - 0x3f3504f3) >> 23;
    floats m = (floats)((ints)x - (exponent << 23)), s = (m - 1.0f) / (m + 1.0f), z = s * s;
    floats series = s * (2.0f + z * (2 / 3.0f + z * (2 / 5.0f + z * (2 / 7.0f))));
    return __builtin_convertvector(exponent, floats) * 0.69314718f + series;
}

void triad(size_t n, float *out, const float *b, const float *c) {
#pragma omp parallel
    {
#pragma omp for nowait
        for (size_t i = 0; i < n; i += LANES)
            INTRINSIC(stream)(out + i, load(b + i) + TRIAD_SCALE * load(c + i));
        _mm_sfence();
    }
}

void dot(size_t n, float *out, const float *x, const float *y) {
    float total = 0;
#pragma omp parallel reduction(+ : total)
    {
        floats sums[4] = {0};
#pragma omp for nowait
        for (size_t i = 0; i < n; i += 4 * LANES) {
            UNROLLED for (int v = 0; v < 4; v++)
                sums[v] += load(x + i + v * LANES) * load(y + i + v * LANES);
        }
        floats sum = sums[0] + sums[1] + sums[2] + sums[3];
        for (int lane = 0; lane < LANES; lane++) total += sum[lane];
    }
    *out = total;
}

static inline floats normal_cdf_lanes(floats d) {
    floats k = reciprocal(1.0f + 0.2316419f * (floats)((ints)d & INT32_MAX));
    floats tail = 0.39894228f * exp_lanes(-0.5f * d * d) * NORMAL_FIT(k);
    return blend(d > 0.0f, 1.0f - tail, tail);
}

/* In two passes over a block, so that the core overlaps several short chains of operations. */
void black_scholes(size_t n, float *out, const float *spot, const float *strike, const float *years) {
    enum { VECTORS = 64 / LANES };
#pragma omp parallel for
    for (size_t block = 0; block < n; block += VECTORS * LANES) {
        floats d1[VECTORS], d2[VECTORS], discounted[VECTORS];
        for (size_t v = 0, i = block; v < VECTORS; v++, i += LANES) {
            floats time = load(years + i), root = rsqrt(time), spread = VOLATILITY * time * root;
            floats drift = ln_lanes(load(spot + i) / load(strike + i)) + RATE * time;
            d1[v] = drift * root * (1 / VOLATILITY) + 0.5f * spread;
            d2[v] = d1[v] - spread;
            discounted[v] = load(strike + i) * exp_lanes(-RATE * time);
        }
        for (size_t v = 0, i = block; v < VECTORS; v++, i += LANES)
            store(out + i, load(spot + i) * normal_cdf_lanes(d1[v]) -
                               discounted[v] * normal_cdf_lanes(d2[v]));
    }
}

/* Several vectors at once hide the latency of each. A point that has escaped never returns, so
 * lanes need no blending, only counting. */
void mandelbrot(size_t side, uint32_t *out) {
    enum { VECTORS = 4 };
    float scale = 3.0f / side;
    floats ramp;
    for (int lane = 0; lane < LANES; lane++) ramp[lane] = lane;
#pragma omp parallel for schedule(dynamic)
    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < side; x += VECTORS * LANES) {
            floats c_re[VECTORS], c_im = splat(y * scale - 1.5f), re[VECTORS] = {0}, im[VECTORS] = {0};
            ints steps[VECTORS] = {0};
            UNROLLED for (int v = 0; v < VECTORS; v++)
                c_re[v] = (ramp + (float)(x + v * LANES)) * scale - 2.0f;
            for (int step = 0; step < MANDELBROT_STEPS; step++) {
                ints live = {0};
                UNROLLED for (int v = 0; v < VECTORS; v++) {
                    floats im2 = im[v] * im[v];
                    ints inside = re[v] * re[v] + im2 <= 4.0f;
                    steps[v] -= inside, live |= inside;
                    im[v] = (re[v] + re[v]) * im[v] + c_im;
                    re[v] = re[v] * re[v] + (c_re[v] - im2);
                }
                if (!any(live)) break;
            }
            UNROLLED for (int v = 0; v < VECTORS; v++) ((ints *)(out + y * side + x))[v] = steps[v];
        }
}

void nbody(size_t n, float *out, const float *x, const float *y, const float *z, const float *mass) {
#pragma omp parallel for
    for (size_t i = 0; i < n; i += LANES) {
        floats own_x = load(x + i), own_y = load(y + i), own_z = load(z + i);
        floats ax = {0}, ay = {0}, az = {0};
        for (size_t j = 0; j < n; j++) {
            floats dx = x[j] - own_x, dy = y[j] - own_y, dz = z[j] - own_z;
            floats inverse = rsqrt(SOFTENING + dx * dx + dy * dy + dz * dz);
            floats factor = (mass[j] * inverse) * (inverse * inverse);
            ax += dx * factor, ay += dy * factor, az += dz * factor;
        }
        for (int lane = 0; lane < LANES; lane++) {
            float *body = out + 3 * (i + lane);
            body[0] = ax[lane], body[1] = ay[lane], body[2] = az[lane];
        }
    }
}

/* A packed panel of `b` against a few rows of `a`, with the sums in registers throughout. */
void sgemm(size_t side, float *out, const float *a, const float *b) {
#pragma omp parallel for
    for (size_t left = 0; left < side; left += SGEMM_VECTORS * LANES) {
        floats panel[side][SGEMM_VECTORS];
        for (size_t k = 0; k < side; k++)
            for (int v = 0; v < SGEMM_VECTORS; v++) panel[k][v] = load(b + k * side + left + v * LANES);
        for (size_t next = 0; next < side; next += SGEMM_ROWS) {
            /* The last block overlaps the one before it. */
            size_t top = next + SGEMM_ROWS > side ? side - SGEMM_ROWS : next;
            floats sums[SGEMM_ROWS][SGEMM_VECTORS] = {0};
            for (size_t k = 0; k < side; k++) {
                UNROLLED for (int y = 0; y < SGEMM_ROWS; y++) {
                    UNROLLED for (int v = 0; v < SGEMM_VECTORS; v++)
                        sums[y][v] += a[(top + y) * side + k] * panel[k][v];
                }
            }
            UNROLLED for (int y = 0; y < SGEMM_ROWS; y++) {
                UNROLLED for (int v = 0; v < SGEMM_VECTORS; v++)
                    store(out + (top + y) * side + left + v * LANES, sums[y][v]);
            }
        }
    }
}
