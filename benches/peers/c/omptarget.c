/* Copies through libomptarget's host device, between arrays that are allocated only once. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "peer.h"

enum { HUGE_PAGE = 2 << 20 };

static uint8_t *on_huge_pages(uint8_t *memory, size_t len) {
    if (!memory) abort();
    madvise((void *)((uintptr_t)memory & -4096), len, MADV_HUGEPAGE);
    return memory;
}

uint8_t *borrowed_round_trip(size_t len, uint8_t *host) {
    static uint8_t *on_device, *back;
    if (!on_device) {
        /* Without a target region the runtime brings no device up. */
        int on_host = 1;
#pragma omp target map(from : on_host)
        on_host = omp_is_initial_device();
        if (on_host) {
            fputs("libomptarget found no device\n", stderr);
            exit(1);
        }
        on_device = on_huge_pages(omp_target_alloc(len, 0), len);
        back = on_huge_pages(aligned_alloc(HUGE_PAGE, len), len);
    }
    int self = omp_get_initial_device();
    if (omp_target_memcpy(on_device, host, len, 0, 0, 0, self)) abort();
    if (omp_target_memcpy(back, on_device, len, 0, 0, self, 0)) abort();
    return back;
}
