#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;
typedef char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef float f32;

#define KERNEL(threads) __kernel void
#define INLINE static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline))
#define GLOBAL __global
#define LOCAL __local
#define CONSTANT __constant
#define LOCAL_ARRAY __local
#define CONSTANT_ARRAY __constant
#define RESTRICT restrict
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define THREAD_X ((u32)get_local_id(0))
#define THREAD_Y ((u32)get_local_id(1))
#define THREAD_Z ((u32)get_local_id(2))
#define THREADS_X ((u32)get_local_size(0))
#define THREADS_Y ((u32)get_local_size(1))
#define THREADS_Z ((u32)get_local_size(2))
#define BLOCK_X get_group_id(0)
#define BLOCK_Y get_group_id(1)
#define BLOCK_Z get_group_id(2)
#define BLOCKS_X get_num_groups(0)
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define BEGIN_VOTING() __local u32 votes; if (THREAD_X == 0) votes = 0; BARRIER()
#define BARRIER_ANY(vote) barrier_any(&votes, vote)
/* A quotient or a root that is rounded to f64 and then to f32 is still correctly rounded. */
#ifdef EXACT_THROUGH_F64
#define EXACT(operand) (f64)operand
#else
#define EXACT(operand) operand
#endif
#define f32_from_bits(bits) as_float((u32)(bits))
#define f32_to_bits as_uint
#define f64_from_bits(bits) as_double((u64)(bits))
#define f64_to_bits as_ulong
#define count_ones_u32 popcount
#define count_ones_u64 popcount
#define leading_zeros_u32 clz
#define leading_zeros_u64 clz

INLINE bool barrier_any(LOCAL u32* votes, bool vote) {
    if (vote) atomic_or(votes, 1u);
    BARRIER();
    const bool any_voted = *votes != 0;
    BARRIER();
    return any_voted;
}
