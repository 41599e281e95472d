/* The little that the kernels need from the operating system and the OpenMP runtime. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __linux__
#include <sys/mman.h>
static inline void prefer_huge_pages(void *start, size_t bytes) {
    madvise(start, bytes, MADV_HUGEPAGE);
}
#else
static inline void prefer_huge_pages(void *start, size_t bytes) { (void)start, (void)bytes; }
#endif

#ifdef _OPENMP
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#endif

/* GNU OpenMP waits forever, in a forked child, for the workers of the thread that forked. Ends
 * them, to be started again on demand, and tells whether a child may then use threads. The
 * function is looked up in the runtime in use, which may be an older one that PyTorch loaded. */
#if defined(_OPENMP) && !defined(__clang__) && !defined(_WIN32)
#include <dlfcn.h>
#include <omp.h>
static inline int end_workers(void) {
    Dl_info found;
    void *runtime = dladdr((void *)omp_get_num_threads, &found)
                        ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    if (!runtime) return 0;
    int (*pause_all)(int) = (int (*)(int))dlsym(runtime, "omp_pause_resource_all");
    dlclose(runtime);
    return pause_all && pause_all(1 /* omp_pause_soft */) == 0;
}
#else
static inline int end_workers(void) { return 1; }
#endif

static inline int product_overflows(int64_t a, int64_t b, int64_t *product) {
    return __builtin_mul_overflow(a, b, product);
}
