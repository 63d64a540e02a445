//! The rewrites of fences and barriers. LLVM may drop a wait that it made for a fence, but never one that it was given.

use inkwell::values::InstructionOpcode::Fence;
use wavefit_amdgpu::Family;

use super::flow;
use super::rewriter::Rewriter;
use crate::llvm::raw::{self, Ordering};

/// Waits for the accesses that a release must complete, at the emitter's place.
fn wait(kernel: &Rewriter<'_, '_>, scope: &str) {
    let emit = &kernel.emit;
    let wait_for = |counts: u64| _ = emit.invoke("llvm.amdgcn.s.waitcnt", None, &[emit.int(32, counts)]);
    match kernel.processor().generation() {
        // `lgkmcnt(0)`. A block has one cache there, which keeps global accesses in order.
        ..=9 if scope == "workgroup" => wait_for(0xc07f),
        // `vmcnt(0) lgkmcnt(0)`, whose fields gfx11 moved.
        ..=9 => wait_for(0x0070),
        generation @ (10 | 11) => {
            wait_for(if generation == 10 { 0x0070 } else { 0x0007 });
            emit.inline_assembly("s_waitcnt_vscnt null, 0");
        }
        _ => {
            for counter in ["loadcnt", "storecnt", "dscnt"] {
                emit.invoke(&format!("llvm.amdgcn.s.wait.{counter}"), None, &[emit.int(16, 0)]);
            }
        }
    }
}

/// Waits before each barrier that a loop's back edge can lead to.
pub fn wait_at_barriers(kernel: &Rewriter<'_, '_>) {
    let barriers = kernel.calls_of(&["amdgcn.s.barrier"]);
    if barriers.is_empty() {
        return;
    }
    let headers = flow::loop_headers(kernel.function);
    let after_loop_entry = flow::reachable_from(headers.iter().filter_map(|block| block.get_first_instruction()));
    for barrier in barriers.into_iter().filter(|barrier| after_loop_entry.contains(barrier)) {
        kernel.before(barrier);
        wait(kernel, "workgroup");
    }
}

/// Splits each of the language's fences into its release and its acquire, with waits between.
///
/// To LLVM a wait may also write any array that the task writes, so no later load of one is scalar.
pub fn wait_at_fences(kernel: &Rewriter<'_, '_>) {
    for fence in kernel.with_opcode(&[Fence]).into_iter().filter(|&fence| raw::acquires_and_releases(fence)) {
        let emit = kernel.before(fence);
        let scope = if emit.has_scope(fence, "workgroup") { "workgroup" } else { "agent" };
        // There the write-back can overtake a store, and a load the invalidation.
        let waits_around = kernel.processor().family == Family::Cdna5 && scope == "agent";
        if waits_around {
            wait(kernel, scope);
        }
        emit.fence(Ordering::LLVMAtomicOrderingRelease, scope);
        wait(kernel, scope);
        emit.fence(Ordering::LLVMAtomicOrderingAcquire, scope);
        if waits_around {
            wait(kernel, scope);
        }
        fence.erase_from_basic_block();
    }
}
