// Compiled once for each instruction set. Everything but the table has internal linkage, and the
// build renames xsimd's namespace, so the linker cannot mix code from different sets.
#include "algorithm1.hpp"
#include "ascent.hpp"
#include "balance.hpp"
#include "certificate.hpp"
#include "convert.hpp"
#include "draw.hpp"
#include "elimination.hpp"
#include "hash.hpp"
#include "interior.hpp"
#include "joint_ascent.hpp"
#include "joint_products.hpp"
#include "joint_scan.hpp"
#include "multipliers.hpp"
#include "products.hpp"

namespace shuffleprox {

extern const Kernels SHUFFLEPROX_TABLE;
constinit const Kernels SHUFFLEPROX_TABLE = {
    .name = SHUFFLEPROX_NAME,
    .check_csr = check_csr,
    .mark_columns = mark_columns,
    .compress = compress,
    .take_dense = take_dense,
    .take_sparse = take_sparse,
    .hash_rows = hash_rows,
    .multiply = multiply,
    .accumulate = accumulate,
    .column_sums = column_sums,
    .row_norms = row_norms,
    .gram = gram,
    .permute = permute<Index>,
    .balance = balance,
    .shuffle = shuffle,
    .scan = scan,
    .column_gap = column_gap,
    .multiply_precisely = multiply_precisely,
    .accumulate_precisely = accumulate_precisely,
    .smooth_duals = smooth_duals,
    .count_importance = count_importance,
    .draw = draw,
    .ascend = ascend,
    .multipliers = multipliers,
    .interior = interior,
    .shuffle_jointly = shuffle_jointly,
    .scan_jointly = scan_jointly,
    .pair_gram = pair_gram,
    .ascend_jointly = ascend_jointly,
    .eliminate = eliminate,
    .substitute = substitute,
};

}  // namespace shuffleprox
