/* The launch, transfer and kernel rows on PoCL's CPU device. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "peer.h"

/* The elements that one item of a reduction takes, and the side of sgemm's tiles. */
enum { RUN = 1 << 18, TILE = 64 };

__asm__(".pushsection .rodata\n"
        "source: .incbin \"formulas.h\"\n.incbin \"kernels.cl\"\n.byte 0\n"
        ".popsection");
extern const char source[] __attribute__((visibility("hidden")));

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffers[8];
static cl_int status;

#define CHECK(call) check(call, #call)
#define CREATED(call) ({ __auto_type made = call; check(status, #call); made; })

static void check(cl_int code, const char *call) {
    if (code == CL_SUCCESS) return;
    fprintf(stderr, "%s failed with %d\n", call, code);
    exit(1);
}

static void open_device(void) {
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
    context = CREATED(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    queue = CREATED(clCreateCommandQueue(context, device, 0, &status));
}

/* PoCL works on such a buffer in place, so the host sees results once the queue has finished. */
static cl_mem wrap(const void *host, size_t bytes) {
    return CREATED(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, (void *)host, &status));
}

struct array {
    const void *host;
    size_t bytes;
};

/* On the first call, builds the process's one kernel and sets its arguments. */
static void bind(const char *name, const struct array *arrays) {
    if (kernel) return;
    open_device();
    char options[80];
    snprintf(options, sizeof options, "-cl-fast-relaxed-math -DRUN=%d -DTILE=%d", RUN, TILE);
    const char *text = source;
    program = CREATED(clCreateProgramWithSource(context, 1, &text, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
    kernel = CREATED(clCreateKernel(program, name, &status));
    for (cl_uint index = 0; arrays[index].host; index++) {
        buffers[index] = wrap(arrays[index].host, arrays[index].bytes);
        CHECK(clSetKernelArg(kernel, index, sizeof *buffers, &buffers[index]));
    }
}
#define BIND(name, ...) bind(name, (struct array[]){__VA_ARGS__, {0}})

static void enqueue(size_t width, size_t height, const size_t *group) {
    size_t grid[] = {width, height};
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, grid, group, 0, NULL, NULL));
}

static void run(size_t width, size_t height, const size_t *group) {
    enqueue(width, height, group);
    CHECK(clFinish(queue));
}
#define GROUP(width, height) ((size_t[]){width, height})

static uint64_t count(size_t tasks, int wait_for_each) {
    static _Alignas(128) uint64_t counter;
    BIND("increment", {&counter, sizeof counter});
    counter = 0;
    for (size_t task = 0; task < tasks; task++) (wait_for_each ? run : enqueue)(1, 1, GROUP(1, 1));
    CHECK(clFinish(queue));
    return counter;
}

uint64_t launch_empty(size_t tasks) { return count(tasks, 1); }
uint64_t launch_stream(size_t tasks) { return count(tasks, 0); }

/* Unmapping gives the memory to the device, and mapping takes it back. */
uint8_t *owned_round_trip(size_t len, uint8_t *host) {
    static cl_mem buffer;
    static uint8_t *mapped;
    if (buffer) {
        CHECK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
    } else {
        open_device();
        buffer = wrap(host, len);
    }
    cl_map_flags access = CL_MAP_READ | CL_MAP_WRITE;
    mapped = CREATED(clEnqueueMapBuffer(queue, buffer, CL_TRUE, access, 0, len, 0, NULL, NULL, &status));
    return mapped;
}

void triad(size_t n, float *out, const float *b, const float *c) {
    BIND("triad", {out, 4 * n}, {b, 4 * n}, {c, 4 * n});
    run(n, 1, NULL);
}

void dot(size_t n, float *out, const float *x, const float *y) {
    static float *parts;
    if (!parts) parts = aligned_alloc(128, 4 * n / RUN);
    BIND("partial_dots", {parts, 4 * n / RUN}, {x, 4 * n}, {y, 4 * n});
    run(n / RUN, 1, GROUP(1, 1));
    *out = 0;
    for (size_t part = 0; part < n / RUN; part++) *out += parts[part];
}

void black_scholes(size_t n, float *out, const float *spot, const float *strike, const float *years) {
    BIND("black_scholes", {out, 4 * n}, {spot, 4 * n}, {strike, 4 * n}, {years, 4 * n});
    run(n, 1, NULL);
}

void mandelbrot(size_t side, uint32_t *out) {
    BIND("mandelbrot", {out, 4 * side * side});
    run(side, side, GROUP(64, 1));
}

void nbody(size_t n, float *out, const float *x, const float *y, const float *z, const float *mass) {
    BIND("nbody", {out, 12 * n}, {x, 4 * n}, {y, 4 * n}, {z, 4 * n}, {mass, 4 * n});
    run(n, 1, GROUP(64, 1));
}

void stencil(size_t side, float *out, const float *grid) {
    BIND("stencil", {out, 4 * side * side}, {grid, 4 * side * side});
    run(side, side, GROUP(side, 1));
}

void histogram(size_t n, uint32_t *out, const uint8_t *bytes) {
    BIND("histogram", {out, 4 * 256}, {bytes, n});
    memset(out, 0, 4 * 256);
    run(n / RUN, 1, GROUP(1, 1));
}

void sgemm(size_t side, float *out, const float *a, const float *b) {
    size_t bytes = 4 * side * side;
    BIND("sgemm", {out, bytes}, {a, bytes}, {b, bytes});
    run(side, side, GROUP(TILE, TILE));
}

void six_passes(size_t n, float *y, const float *x) {
    static cl_kernel passes[6];
    BIND("pass_0", {y, 4 * n}, {x, 4 * n});
    for (int pass = 0; pass < 6; pass++) {
        if (!passes[pass]) {
            char name[] = {'p', 'a', 's', 's', '_', '0' + pass, 0};
            passes[pass] = CREATED(clCreateKernel(program, name, &status));
            for (cl_uint index = 0; index < 2; index++)
                CHECK(clSetKernelArg(passes[pass], index, sizeof *buffers, &buffers[index]));
        }
        kernel = passes[pass];
        enqueue(n, 1, NULL);
    }
    CHECK(clFinish(queue));
}
