typedef __SIZE_TYPE__ size_t;
typedef _Bool bool;
#define true 1
#define false 0

#define INLINE static inline __attribute__((always_inline))
#define COLD static __attribute__((noinline, unused))
#define KERNEL(threads) INLINE void
#define GLOBAL
#define LOCAL
#define CONSTANT const
/* Only a block of one thread has such arrays. A group's are in its pool. */
#define LOCAL_ARRAY
#define CONSTANT_ARRAY static const
#define RESTRICT restrict
#define ALIGNED(bytes) __attribute__((aligned(bytes)))

/* Where a thread is, while it runs one block. */
typedef struct {
    u32 thread, threads, block_x, block_y, block_z, blocks_x;
    u64* pool;
    volatile u32* votes;
} Place;
#define THREAD_X place.thread
#define BLOCK_X place.block_x
#define BLOCK_Y place.block_y
#define BLOCK_Z place.block_z
#define BLOCKS_X place.blocks_x
#define BARRIER() barrier(place)
#define BEGIN_VOTING() if (THREAD_X == 0) *place.votes = 0; BARRIER()
#define BARRIER_ANY(vote) barrier_any(place, vote)
#define EXACT(operand) operand

INLINE size_t local_memory(void) {
    size_t address;
    __asm__("csrr %0, 0xfc3" : "=r"(address));
    return address;
}

INLINE void barrier(const Place place) {
    if (place.threads > 1) __asm__ volatile("jal t6, gather" ::: "memory");
}

INLINE bool barrier_any(const Place place, bool vote) {
    if (vote) *place.votes = 1;
    BARRIER();
    const bool any_voted = *place.votes != 0;
    BARRIER();
    return any_voted;
}

/* The compiler calls these two by itself. */
void* memset(void* to, int byte, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((u8*)to)[at] = byte;
    return to;
}

void* memcpy(void* to, const void* from, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((u8*)to)[at] = ((const u8*)from)[at];
    return to;
}

/* Vortex need not have atomic instructions. A kernel with atomics runs on one core, whose warps
   take turns by a lock, and whose threads take turns at any function named `alone_..`. */
enum { EXCHANGE, ADD, AND, OR, XOR, LEAST, GREATEST, COMPARE };

/* Such a function's arguments must fit in eight registers. */
COLD u64 alone_update(void* at, u32 op, bool is_wide, bool is_signed, u64 operand, u64 expected) {
    const u64 old = is_wide ? *(u64*)at : *(u32*)at;
    /* With its sign bit flipped, a signed number is ordered as an unsigned one. */
    const u64 flip = (u64)is_signed << (is_wide ? 63 : 31);
    const bool is_less = (operand ^ flip) < (old ^ flip);
    const u64 next = op == ADD ? old + operand
        : op == AND ? old & operand
        : op == OR ? old | operand
        : op == XOR ? old ^ operand
        : (op == LEAST ? is_less : op == GREATEST ? !is_less : op == EXCHANGE || old == expected) ? operand
        : old;
    if (is_wide) *(u64*)at = next; else *(u32*)at = next;
    return old;
}

COLD u64 update(void* at, u32 op, bool is_wide, bool is_signed, u64 operand, u64 expected) {
    __asm__ volatile("jal t6, lock" ::: "memory");
    const u64 old = alone_update(at, op, is_wide, is_signed, operand, expected);
    __asm__ volatile("jal t6, unlock" ::: "memory");
    return old;
}

#define IS_SIGNED(at) ((__typeof__(*(at)))-1 < 0)
#define BITS_OF(at, value) (sizeof *(at) == 8 ? (u64)(value) : (u32)(value))
#define UPDATE(op, at, value, expected) ((__typeof__(*(at))) \
    update(at, op, sizeof *(at) == 8, IS_SIGNED(at), BITS_OF(at, value), BITS_OF(at, expected)))
#define atomic_xchg(at, value) UPDATE(EXCHANGE, at, value, 0)
#define atomic_add(at, value) UPDATE(ADD, at, value, 0)
#define atomic_and(at, value) UPDATE(AND, at, value, 0)
#define atomic_or(at, value) UPDATE(OR, at, value, 0)
#define atomic_xor(at, value) UPDATE(XOR, at, value, 0)
#define atomic_min(at, value) UPDATE(LEAST, at, value, 0)
#define atomic_max(at, value) UPDATE(GREATEST, at, value, 0)
#define atomic_cmpxchg(at, expected, value) UPDATE(COMPARE, at, value, expected)

/* Each thread has reports of its own, which the host merges. */
INLINE u64 private_max(u64* word, u64 value) {
    const u64 old = *word;
    if (value > old) *word = value;
    return old;
}

