/* The constants of `workloads::problem`, and the scalar source that OpenMP and OpenCL share. */
#define TRIAD_SCALE 3.0f
#define RATE 0.02f
#define VOLATILITY 0.3f
#define MANDELBROT_STEPS 256
#define SOFTENING 0.01f

/* The polynomial of Abramowitz and Stegun's formula 26.2.17, for a scalar or a vector. */
#define NORMAL_FIT(k) \
    (k * (0.31938153f + k * (-0.35656378f + k * (1.7814779f + k * (-1.8212560f + k * 1.3302744f)))))

#ifdef __OPENCL_VERSION__
#define expf exp
#define fabsf fabs
#define logf log
#define sqrtf sqrt
#else
#include <math.h>
#endif

static inline float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float tail = 0.39894228f * expf(-0.5f * d * d) * NORMAL_FIT(k);
    return d > 0.0f ? 1.0f - tail : tail;
}

static inline float call_price(float spot, float strike, float years) {
    float spread = VOLATILITY * sqrtf(years);
    float d1 = (logf(spot / strike) + RATE * years) / spread + 0.5f * spread;
    return spot * normal_cdf(d1) - strike * expf(-RATE * years) * normal_cdf(d1 - spread);
}

static inline unsigned escape_steps(int x, int y, int side) {
    float scale = 3.0f / side, c_re = x * scale - 2.0f, c_im = y * scale - 1.5f, re = 0, im = 0;
    unsigned steps = 0;
    for (; steps < MANDELBROT_STEPS && re * re + im * im <= 4.0f; steps++) {
        float next = re * re - im * im + c_re;
        im = 2.0f * re * im + c_im;
        re = next;
    }
    return steps;
}

/* What multiplies the offset to a body to give its pull. */
static inline float pull(float dx, float dy, float dz, float mass) {
    float inverse = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + SOFTENING);
    return mass * inverse * inverse * inverse;
}

/* What each of six passes leaves in `y[i]`. */
#define SIX_PASSES(pass)                                                  \
    pass(3.0f * x[i]) pass(y[i] + 0.5f) pass(y[i] * y[i]) pass(y[i] - x[i]) \
    pass(y[i] < 8.0f ? y[i] : 8.0f) pass(fabsf(y[i]))
