/* The kernels as one writes them for a GPU, with no bounds checks: CUDA C, or OpenCL C.
   `formulas.h` comes before this. Each takes the size, its inputs, and its output. */

#ifdef __OPENCL_VERSION__
#define KERNEL kernel void
#define IN(type) global const type *restrict
#define OUT(type) global type *restrict
#define SHARED local
#define THREAD(axis) ((unsigned)get_local_id(axis))
#define ITEM(axis) ((unsigned)get_global_id(axis))
#define ITEMS ((unsigned)get_global_size(0))
#define BLOCK get_group_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd atomic_add
#else
#define KERNEL extern "C" __global__ void
#define IN(type) const type *__restrict__
#define OUT(type) type *__restrict__
#define SHARED __shared__
#define THREAD(axis) (axis ? threadIdx.y : threadIdx.x)
#define ITEM(axis) (axis ? blockIdx.y * blockDim.y + threadIdx.y : blockIdx.x * blockDim.x + threadIdx.x)
#define ITEMS (gridDim.x * blockDim.x)
#define BLOCK blockIdx.x
#define BARRIER __syncthreads()
#endif

KERNEL increment(unsigned n, OUT(unsigned) counts) {
    if (ITEM(0) < n) counts[ITEM(0)] += 1;
}

KERNEL triad(unsigned n, IN(float4) b, IN(float4) c, OUT(float4) out) {
    float4 p = b[ITEM(0)], q = c[ITEM(0)];
    p.x += TRIAD_SCALE * q.x, p.y += TRIAD_SCALE * q.y, p.z += TRIAD_SCALE * q.z, p.w += TRIAD_SCALE * q.w;
    out[ITEM(0)] = p;
}

/* Leaves one sum for each block, which the host adds up after the clock has stopped. */
KERNEL dot_parts(unsigned n, IN(float4) x, IN(float4) y, OUT(float) parts) {
    SHARED float sums[256];
    float sum = 0;
    for (unsigned k = 0; k < 8; k++) {
        unsigned i = (BLOCK * 8 + k) * 256 + THREAD(0);
        float4 p = x[i], q = y[i];
        sum += p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
    }
    sums[THREAD(0)] = sum;
    for (unsigned apart = 128; apart > 0; apart /= 2) {
        BARRIER;
        if (THREAD(0) < apart) sums[THREAD(0)] += sums[THREAD(0) + apart];
    }
    if (THREAD(0) == 0) parts[BLOCK] = sums[0];
}

KERNEL black_scholes(unsigned n, IN(float) spot, IN(float) strike, IN(float) years, OUT(float) out) {
    unsigned i = ITEM(0);
    out[i] = call_price(spot[i], strike[i], years[i]);
}

KERNEL mandelbrot(unsigned side, OUT(unsigned) out) {
    out[ITEM(1) * side + ITEM(0)] = escape_steps(ITEM(0), ITEM(1), side);
}

KERNEL nbody(unsigned n, IN(float) x, IN(float) y, IN(float) z, IN(float) mass, OUT(float) out) {
    unsigned i = ITEM(0);
    float own_x = x[i], own_y = y[i], own_z = z[i], ax = 0, ay = 0, az = 0;
    for (unsigned j = 0; j < n; j++) {
        float dx = x[j] - own_x, dy = y[j] - own_y, dz = z[j] - own_z;
        float factor = pull(dx, dy, dz, mass[j]);
        ax += dx * factor, ay += dy * factor, az += dz * factor;
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

KERNEL stencil(unsigned side, IN(float) grid, OUT(float) out) {
    unsigned x = ITEM(0), y = ITEM(1), i = y * side + x;
    if (x == 0 || y == 0 || x == side - 1 || y == side - 1)
        out[i] = grid[i];
    else
        out[i] = 0.2f * (grid[i] + grid[i - 1] + grid[i + 1] + grid[i - side] + grid[i + side]);
}

KERNEL histogram(unsigned n, IN(uint4) bytes, OUT(unsigned) out) {
    SHARED unsigned counts[256];
    counts[THREAD(0)] = 0;
    BARRIER;
    for (unsigned i = ITEM(0); i < n / 16; i += ITEMS) {
        uint4 run = bytes[i];
        unsigned words[4] = {run.x, run.y, run.z, run.w};
        for (int k = 0; k < 16; k++) atomicAdd(&counts[words[k / 4] >> k % 4 * 8 & 255], 1u);
    }
    BARRIER;
    atomicAdd(&out[THREAD(0)], counts[THREAD(0)]);
}

#define TILE 32

KERNEL sgemm(unsigned side, IN(float) a, IN(float) b, OUT(float) out) {
    SHARED float a_tile[TILE][TILE], b_tile[TILE][TILE];
    unsigned x = THREAD(0), y = THREAD(1), column = ITEM(0), row = ITEM(1);
    float sum = 0;
    for (unsigned depth = 0; depth < side; depth += TILE) {
        a_tile[y][x] = a[row * side + depth + x];
        b_tile[y][x] = b[(depth + y) * side + column];
        BARRIER;
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        BARRIER;
    }
    out[row * side + column] = sum;
}
