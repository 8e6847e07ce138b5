// Chooses among the instruction sets at run time. Compiled for the baseline only.
#include <xsimd/xsimd.hpp>

#include "kernels.hpp"

namespace shuffleprox {

extern const Kernels baseline_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;

const Kernels* supported_kernels(int position) {
    if (position == 0) return &baseline_kernels;
    [[maybe_unused]] const auto cpu = xsimd::available_architectures();
#ifdef SHUFFLEPROX_AVX2
    if (position == 1 && cpu.fma3_avx2) return &avx2_kernels;
#endif
#ifdef SHUFFLEPROX_AVX512
    if (position == 2 && cpu.avx512bw && cpu.avx512dq) return &avx512_kernels;
#endif
    return nullptr;
}

}  // namespace shuffleprox
