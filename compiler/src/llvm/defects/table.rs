//! Every defect: what goes wrong, where it is reported, on which targets, and its cure.
//!
//! Each has kernels in `tests/defects/` that must fail without the cure. When a newer LLVM makes them pass, the row can
//! go. Rewrites run from the top down, and one sees what those above it made.

use std::ops::RangeBounds;

use wavefit_amdgpu::Family;
use wavefit_targets::Kind;

use super::Cure::{Disable, DisableUnless, Patch, Prepare, Repair, Rewrite, Skip, SkipWhere};
use super::{Defect, control, fences, floats, integers, matrices, memory};

fn generations(target: Kind, range: impl RangeBounds<u32>) -> bool {
    matches!(target, Kind::Amd(amd) if range.contains(&amd.processor().generation()))
}

fn families(target: Kind, families: &[Family]) -> bool {
    matches!(target, Kind::Amd(amd) if families.contains(&amd.processor().family))
}

fn amd(target: Kind) -> bool {
    generations(target, ..)
}

fn x86(target: Kind) -> bool {
    target == Kind::Cpu && cfg!(target_arch = "x86_64")
}

/// The table.
pub static DEFECTS: &[Defect] = &[
    // The SDWA pass loses masks and sign extensions, and crashes on an indexed read of registers.
    Defect {
        name: "sdwa",
        reports: &[218512, 218592],
        targets: |target| generations(target, ..=10),
        cure: Skip("si-peephole-sdwa"),
    },
    // Dual-issue pairs read two VGPRs of one parity through one port, and the chip may then give a stale value.
    Defect {
        name: "dual_issue",
        reports: &[220348],
        targets: |target| generations(target, 11..=11),
        cure: Repair(wavefit_amdgpu::split_hazardous_pairs, "gcn-create-vopd"),
    },
    // Beside a 64-bit operation, the other half of a dual-issue pair misreads the wave's last VGPR.
    Defect {
        name: "dual_issue_of_doubles",
        reports: &[224741],
        targets: |target| families(target, &[Family::Cdna5]),
        cure: SkipWhere("gcn-create-vopd", floats::has_doubles),
    },
    // A dual-issue pair gets no pause before it overwrites a factor of a running WMMA.
    Defect {
        name: "dual_issue_after_wmma",
        reports: &[],
        targets: |target| families(target, &[Family::Cdna5]),
        cure: SkipWhere("gcn-create-vopd", matrices::has_wmma),
    },
    // Products of bytes in a sum become `v_dot4`, which takes any other operation between them for an addition too.
    Defect { name: "dot_of_bytes", reports: &[198412], targets: amd, cure: Disable(&["dot1-insts", "dot8-insts"]) },
    // Products of `f16` in a sum become `v_dot2_f32_f16`, which flushes subnormals.
    Defect { name: "dot_of_halves", reports: &[205101], targets: amd, cure: Disable(&["dot10-insts"]) },
    // `v_bitop3` gets a wrong truth table where its operands share a subexpression.
    Defect {
        name: "truth_table",
        reports: &[198556],
        targets: |target| families(target, &[Family::Cdna4, Family::Cdna5]),
        cure: Disable(&["bitop3-insts"]),
    },
    // A 64-bit `or` with a literal is split only once it moves to the vector unit, and a half of all ones is then lost.
    // A loop of more than 128 KiB needs such literals to jump back, and goes without the cure.
    Defect {
        name: "wide_literal",
        reports: &[],
        targets: |target| families(target, &[Family::Cdna5]),
        cure: DisableUnless(&["64-bit-literals"], wavefit_amdgpu::has_broken_long_jump),
    },
    // An MFMA gets no pause before it adds to the whole result of another, which is right only if both are of one kind.
    Defect {
        name: "shared_accumulator",
        reports: &[218363],
        targets: |target| families(target, &[Family::Cdna2, Family::Cdna3, Family::Cdna4]),
        cure: Rewrite(matrices::pause_between_kinds),
    },
    // The search for a matrix instruction behind a join visits each block once, and so can miss the shortest path.
    Defect {
        name: "pause_across_branches",
        reports: &[],
        targets: |target| families(target, &[Family::Cdna2, Family::Cdna3, Family::Cdna4, Family::Cdna5]),
        cure: Rewrite(matrices::pause_between_blocks),
    },
    // A transcendental gets no pause after a WMMA whose registers it uses, as other vector instructions do.
    Defect {
        name: "transcendental_after_wmma",
        reports: &[186269],
        targets: |target| families(target, &[Family::Cdna5]),
        cure: Rewrite(matrices::pause_before_transcendentals),
    },
    // Two saturated shifts become `v_ashr_pk_u8_i32`, whose result's upper half is taken for zeros. The feature cannot
    // go, since it would take all of gfx950's own instructions and hazards with it.
    Defect {
        name: "packed_shifts",
        reports: &[],
        targets: |target| families(target, &[Family::Cdna4, Family::Cdna5]),
        cure: Rewrite(integers::hide_before_saturating_bytes),
    },
    // A uniform `x & bit` becomes `s_bitcmp`, with the sense of its last comparison for all of them.
    Defect { name: "tested_bit", reports: &[], targets: amd, cure: Rewrite(integers::keep_tested_bits) },
    // Moves of bytes become `v_perm_b32`, which takes the sign bytes of an arithmetic shift for zeros.
    Defect { name: "sign_bytes", reports: &[198708], targets: amd, cure: Rewrite(integers::hide_sign_bytes) },
    // A sum that wraps and then takes a carry becomes one addition, whose carry out differs.
    Defect { name: "carry_out", reports: &[204362], targets: amd, cure: Rewrite(integers::hide_carried_sums) },
    // `x | -1` folds to `x`, where a 64-bit `or` is split and only another block shows that a half is all ones.
    Defect { name: "wide_or", reports: &[189655], targets: amd, cure: Rewrite(integers::replace_wide_ors) },
    // A uniform `bool` that is added becomes a carry, which is set if any bit of its mask is, an idle lane's too.
    Defect { name: "carry_in", reports: &[], targets: amd, cure: Rewrite(integers::widen_logic_by_selects) },
    // Integers that are known to fit 24 bits are divided as floats, which near that width gives one too many.
    Defect {
        name: "division_of_24_bits",
        reports: &[201186, 202753, 209711],
        targets: amd,
        cure: Rewrite(integers::hide_widths_of_dividends),
    },
    // A 64-bit product of 24-bit integers loses what cut them to that width.
    Defect {
        name: "product_of_24_bits",
        reports: &[198729],
        targets: amd,
        cure: Rewrite(integers::hide_widths_of_factors),
    },
    // `select(x != 0, leading_zeros(x), -1)` at 8 or 16 bits counts in 32.
    Defect { name: "narrow_count", reports: &[], targets: amd, cure: Rewrite(integers::hide_narrow_counts) },
    // A uniform 64-bit count of zeros loses its clamp when it moves to vector registers.
    Defect {
        name: "wide_count",
        reports: &[216707],
        targets: |target| generations(target, ..=8),
        cure: Rewrite(integers::count_in_halves),
    },
    // A saturating sum or difference loses its clamp when a constant is folded into it.
    Defect {
        name: "saturation",
        reports: &[],
        targets: |target| generations(target, ..=8),
        cure: Rewrite(integers::saturate_by_extremes),
    },
    // What clears an offset's top bits is dropped, as its scaling shifts them out. The access then scales in 64 bits.
    // It also extends the sign of an offset from 2 GiB on.
    Defect {
        name: "scaled_offset",
        reports: &[217195],
        targets: |target| families(target, &[Family::Cdna5]),
        cure: Rewrite(memory::hide_offsets),
    },
    // A product that is then narrowed to 16 bits becomes `v_fma_mixlo a, b, 0`, which turns -0 into +0.
    Defect { name: "narrowed_product", reports: &[214544], targets: amd, cure: Rewrite(floats::hide_before_rounding) },
    // `0 - x` and `x + 0` become a source modifier of the next instruction, which gives a zero the wrong sign.
    Defect { name: "sum_with_zero", reports: &[], targets: amd, cure: Rewrite(floats::hide_zeros) },
    // `a + a` is taken for a product and fused into a sum, where it no longer overflows.
    Defect { name: "doubled", reports: &[], targets: amd, cure: Rewrite(floats::keep_doubling_rounded) },
    // A fast `f64` quotient is a refined estimate, which is a NaN where an operand or the result is infinite.
    Defect { name: "fast_quotient", reports: &[], targets: amd, cure: Rewrite(floats::fix_up_fast_quotients) },
    // An integer with few significant bits is taken to be exact as an `f16`, though it may be past that type's range.
    Defect { name: "exact_half", reports: &[], targets: |_| true, cure: Prepare(floats::clamp_before_halves) },
    // An `f16` that takes another's sign loses its magnitude, if that is uniform.
    Defect {
        name: "half_sign",
        reports: &[],
        targets: |target| generations(target, 11..=11),
        cure: Rewrite(floats::copy_half_signs_as_bits),
    },
    // A clamped fractional part becomes `v_fract`, which is a NaN at infinity.
    Defect { name: "fraction", reports: &[219515], targets: amd, cure: Rewrite(floats::hide_floors) },
    // `select(x < k || x > k, y, k)` gives `x` in place of `k`, though `x` may be a NaN.
    Defect {
        name: "unequal_to_constant",
        reports: &[213029],
        targets: amd,
        cure: Rewrite(floats::hide_compared_constants),
    },
    // A clamp of `max(x, -x)` or `max(x, abs(x))` becomes a clamp of `x`.
    Defect {
        name: "clamped_magnitude",
        reports: &[224517],
        targets: |target| generations(target, 12..),
        cure: Rewrite(floats::fold_extremes_of_one_value),
    },
    // A median of three becomes `v_med3`, which gives the least operand when one is a NaN.
    Defect { name: "median", reports: &[], targets: amd, cure: Rewrite(floats::hide_medians) },
    // Two minima or maxima become one instruction of three operands, and lose the quieting of a signalling NaN.
    Defect {
        name: "signalling_nan",
        reports: &[],
        targets: |target| generations(target, ..=11),
        cure: Rewrite(floats::quiet_extremes),
    },
    // A scalar minimum or maximum gives a NaN where its other operand is known not to be one.
    Defect { name: "minimum_of_nan", reports: &[], targets: x86, cure: Rewrite(floats::select_past_nans) },
    // A masked shift in a sum becomes an index with a scale. If the sum is then the same as another, it is freed while it
    // is being selected, which corrupts the heap.
    Defect { name: "scaled_mask", reports: &[], targets: x86, cure: Rewrite(integers::scale_masked_shifts) },
    // `select(a < 0.0, a, 0.0)` becomes a minimum, which keeps a negative zero.
    Defect {
        name: "selected_zero",
        reports: &[93414, 210077],
        targets: |target| target != Kind::Spirv,
        cure: Rewrite(floats::hide_comparisons),
    },
    // A wave's float atomics on one address are merged, and give old values that no order of them could.
    Defect { name: "old_value", reports: &[223608], targets: amd, cure: Rewrite(memory::keep_float_atomics_apart) },
    // An atomic that changes nothing becomes a load. That is right, but to a checker of shared memory it is a race.
    Defect { name: "idle_atomic", reports: &[], targets: amd, cure: Rewrite(memory::keep_idle_atomics) },
    // A short block loses the branch that skips it when no lane enters. A scalar load in it then runs all the same, at
    // an address that nothing has checked.
    Defect { name: "unguarded_load", reports: &[], targets: amd, cure: Rewrite(memory::keep_scalar_loads_guarded) },
    // A fence loses its wait for the cache's write-back. On gfx125x it lacks one before that, and one after it all.
    // A load after it may be scalar, though it does not invalidate the scalar cache.
    Defect {
        name: "fence_wait",
        reports: &[175865, 178316, 219991, 220357],
        targets: amd,
        cure: Rewrite(fences::wait_at_fences),
    },
    // A barrier loses its wait for accesses that are pending only by way of a loop's back edge.
    Defect { name: "barrier_wait", reports: &[220357], targets: amd, cure: Rewrite(fences::wait_at_barriers) },
    // After a join, a wait for scalar loads is taken to cover a vector access's translation, and the reverse.
    Defect {
        name: "translation_wait",
        reports: &[],
        targets: |target| families(target, &[Family::Cdna5]),
        cure: Patch(wavefit_amdgpu::restore_translation_waits),
    },
    // A wave must not start with a clause, nor with just any vector instruction.
    Defect {
        name: "entry_sequence",
        reports: &[208467],
        targets: |target| families(target, &[Family::Cdna5]),
        cure: Rewrite(control::add_entry_sequence),
    },
    // `StructurizeCFG` hoists a free instruction that feeds a phi, and can then lose its value or leak it to another path.
    Defect { name: "hoisted_incoming", reports: &[183792], targets: amd, cure: Rewrite(control::pin_incoming) },
    // Two changes of an integer's width are joined into an `and` of the wrong width.
    Defect {
        name: "two_resizes",
        reports: &[],
        targets: |target| target == Kind::Spirv,
        cure: Rewrite(integers::separate_resizes),
    },
    // The low bits of a loop's counter get a counter of their own, of a width that SPIR-V lacks.
    Defect {
        name: "odd_width",
        reports: &[],
        targets: |target| target == Kind::Spirv,
        cure: Skip("Loop Strength Reduction"),
    },
];
