
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define INLINE static __device__ __forceinline__
#define COLD static __device__ __noinline__
#define GLOBAL
#define LOCAL
#define CONSTANT const
#define LOCAL_ARRAY __shared__
#define CONSTANT_ARRAY static __device__ const
#define RESTRICT __restrict__
#define ALIGNED(bytes) __align__(bytes)
#define THREAD_X threadIdx.x
#define THREAD_Y threadIdx.y
#define THREAD_Z threadIdx.z
#define THREADS_X blockDim.x
#define THREADS_Y blockDim.y
#define THREADS_Z blockDim.z
#define BLOCK_X blockIdx.x
#define BLOCK_Y blockIdx.y
#define BLOCK_Z blockIdx.z
#define BLOCKS_X gridDim.x
#define BARRIER() __syncthreads()
#define BEGIN_VOTING()
#define BARRIER_ANY(vote) __syncthreads_or(vote)
#define SHUFFLE_DOWN(value, lanes) __shfl_down_sync(0xffffffffu, value, lanes)
#define EXACT(operand) operand
#define f32_from_bits __uint_as_float
#define f32_to_bits __float_as_uint
#define f64_from_bits(bits) __longlong_as_double((i64)(bits))
#define f64_to_bits(value) ((u64)__double_as_longlong(value))
#define count_ones_u32 __popc
#define count_ones_u64 __popcll
#define leading_zeros_u32 __clz
#define leading_zeros_u64 __clzll
