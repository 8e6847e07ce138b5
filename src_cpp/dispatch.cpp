// Chooses among the instruction sets at run time. Compiled for the baseline only.
#include <xsimd/xsimd.hpp>

#include "kernels.hpp"

namespace shuffleprox {

extern const Kernels baseline_kernels;
extern const Kernels avx2_kernels;
extern const Kernels avx512_kernels;

const Kernels* supported_kernels(int position) {
    if (position == 0) return &baseline_kernels;
#ifdef SHUFFLEPROX_X86
    const auto cpu = xsimd::available_architectures();
    if (position == 1 && cpu.fma3_avx2) return &avx2_kernels;
    if (position == 2 && cpu.avx512bw && cpu.avx512dq) return &avx512_kernels;
#endif
    return nullptr;
}

}  // namespace shuffleprox
