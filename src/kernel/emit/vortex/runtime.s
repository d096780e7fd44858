# The start of every image, and what a warp does when its threads disagree.
#
# Compiled code leaves these registers alone:
#   s11              the warp's record
#   tp               where the running threads are to meet others, or zero
#   gp, t4, t5, t6   scratch
#
# A record ends in a stack. Each entry is threads that wait: where they go on, their mask, and
# their `tp`. A thread's registers keep their values while it is masked out.

.equ THREAD_MASK, 0xcc4
.equ WARP_ID, 0xcc1
.equ CORE_ID, 0xcc2
.equ WARP_COUNT, 0xfc1
.equ COUNTER_LOW, 0xb00
.equ COUNTER_HIGH, 0xb80

.macro tmc mask
    .insn r 0x0b, 0, 0, x0, \mask, x0
.endm
.macro wspawn warps, address
    .insn r 0x0b, 1, 0, x0, \warps, \address
.endm
.macro bar number, warps
    .insn r 0x0b, 4, 0, x0, \number, \warps
.endm
.macro vote_all result, bit
    .insn r 0x0b, 0, 1, \result, \bit, x0
.endm
.macro vote_any result, bit
    .insn r 0x0b, 1, 1, \result, \bit, x0
.endm
.macro ballot result, bit
    .insn r 0x0b, 3, 1, \result, \bit, x0
.endm

# Addresses and masks are kept in 32 bits, which have no sign.
.macro load register, place
.if XLEN == 64
    lwu \register, \place
.else
    lw \register, \place
.endif
.endm

# Adds an entry at `top`, which the caller stores.
.macro push top, address, mask, meeting
    sw \address, 0(\top)
    sw \mask, 4(\top)
    sw \meeting, 8(\top)
    addi \top, \top, ENTRY_BYTES
.endm

.macro store_counter slot
    csrr t0, COUNTER_LOW + \slot
.if XLEN == 64
    sd t0, 8 * \slot(a2)
.else
    csrr t1, COUNTER_HIGH + \slot
    sw t0, 8 * \slot(a2)
    sw t1, 8 * \slot + 4(a2)
.endif
.endm

.section .start, "ax"
.globl _start
_start:
    j begin_core

.text
# Each core starts with one thread of one warp.
begin_core:
    # Hardware that cannot vote runs nothing, and says so in its exit code.
    li s0, 1
    li t0, 1
    ballot t1, s0
    vote_any t0, x0
    sub t1, t1, t0
    bne t1, s0, end_core
    csrr t0, WARP_COUNT
    lla t1, begin_warp
    wspawn t0, t1
begin_warp:
    li t0, -1
    tmc t0
    csrr a1, mscratch
    csrr a0, mhartid
    li t0, SEAT_BYTES
    mul a0, a0, t0
    add a0, a0, a1
    addi a0, a0, CONTROL_BYTES
    load t0, SEAT_MASK(a0)
    load sp, SEAT_STACK(a0)
    load s11, SEAT_WARP(a0)
    load t1, CONTROL_ENTRY(a1)
    li tp, 0
    tmc t0
    jalr t1
    jal t6, gather
    csrr t0, WARP_ID
    seqz t0, t0
    tmc t0
    # The first thread alone is left. Spawning waits for the other warps to end.
    li t0, 1
    wspawn t0, x0
    li s0, 0
end_core:
    csrr a1, mscratch
    csrr a2, CORE_ID
    li t0, COUNTERS_BYTES
    mul a2, a2, t0
    addi a2, a2, COUNTERS_ADDRESS
    store_counter 0
    store_counter 2
    load t0, CONTROL_HAS_CLASS(a1)
    beqz t0, 1f
    .set slot, 3
    .rept 29
    store_counter slot
    .set slot, slot + 1
    .endr
1:  sw s0, EXIT_CODE_ADDRESS(x0)
    fence
    tmc x0

# The threads in the mask `gp` wait, and the others go on. Three words at `t6` say where each goes,
# and where they meet again. Zero stands for where they were to meet already.
diverge:
    load t5, WARP_TOP(s11)
    load t4, 8(t6)
    beqz t4, 1f
    beq t4, tp, 1f
    sw t4, 0(t5)
    sw tp, 8(t5)
    mv tp, t4
    csrr t4, THREAD_MASK
    sw t4, 4(t5)
    addi t5, t5, ENTRY_BYTES
1:  load t4, 0(t6)
    push t5, t4, gp, tp
    sw t5, WARP_TOP(s11)
    load t6, 4(t6)
leave_behind:
    csrr t4, THREAD_MASK
    xor t4, t4, gp
    tmc t4
    jr t6

# A barrier, which returns to `t6`. The compiler may have copied it, so threads may come from
# several places. Each is parked until all have come, and the stack's entries no longer wake it.
gather:
    csrr t5, THREAD_MASK
    load t4, WARP_PARKED(s11)
    or t4, t4, t5
    sw t4, WARP_PARKED(s11)
# The running threads have got to their meeting, or are parked. Those on top of the stack go on.
meet:
    load t5, WARP_TOP(s11)
    addi gp, s11, WARP_BYTES
    load t4, WARP_PARKED(s11)
    beq t5, gp, 1f
    addi t5, t5, -ENTRY_BYTES
    sw t5, WARP_TOP(s11)
    load gp, 4(t5)
    not t4, t4
    and gp, gp, t4
    beqz gp, meet
    tmc gp
    load t5, WARP_TOP(s11)
    load t4, 0(t5)
    load tp, 8(t5)
    jr t4
1:  tmc t4
    sw zero, WARP_PARKED(s11)
    li tp, 0
    load t5, WARP_PEERS(s11)
    load t4, WARP_BARRIER(s11)
    li gp, 1
    beq t5, gp, disperse
    bar t4, t5
# One thread's store wins, and those that return elsewhere wait.
disperse:
    sw t6, WARP_SHARED(s11)
    load t4, WARP_SHARED(s11)
    xor t4, t4, t6
    snez t4, t4
    ballot gp, t4
    bnez gp, 1f
    jr t6
1:  load t5, WARP_TOP(s11)
    lla t4, disperse
    push t5, t4, gp, zero
    sw t5, WARP_TOP(s11)
    j leave_behind

# Calls the function at `t4`, whose branches are plain, for one thread at a time. It has no
# arguments on the stack.
in_turns:
    addi sp, sp, -16
    csrr t5, THREAD_MASK
    sw ra, 0(sp)
    sw t4, 4(sp)
    sw t5, 8(sp)
1:  neg t6, t5
    and t6, t6, t5
    xor t5, t5, t6
    sw t5, 12(sp)
    load t4, 4(sp)
    tmc t6
    jalr t4
    load t6, 8(sp)
    tmc t6
    load t5, 12(sp)
    bnez t5, 1b
    load ra, 0(sp)
    addi sp, sp, 16
    ret

# Mutual exclusion among a core's warps, from plain loads and stores. A warp raises its flag, gives
# way to any lower warp, and waits for the higher ones. Both return to `t6`.
lock:
    load t5, WARP_FLAG(s11)
1:  sw zero, 0(t5)
2:  load t4, WARP_FIRST_FLAG(s11)
3:  beq t4, t5, 4f
    load gp, 0(t4)
    addi t4, t4, 4
    beqz gp, 3b
    j 1b
    # The lower warps are looked at again once the flag is up.
4:  load gp, 0(t5)
    sw t5, 0(t5)
    beqz gp, 2b
5:  addi t4, t4, 4
    load gp, WARP_FLAGS_END(s11)
    beq t4, gp, 7f
6:  load gp, 0(t4)
    bnez gp, 6b
    j 5b
7:  jr t6

unlock:
    load t5, WARP_FLAG(s11)
    sw zero, 0(t5)
    jr t6

