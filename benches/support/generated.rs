//! Kernels of any size, such as simulators generate. Every value reaches a store, so no pass can drop the work.

use std::fmt::Write;

use fastrand::Rng;

use super::compiling::Input;

/// The sizes that are measured. An operation is an arithmetic operator, a comparison or a branch of the source.
pub const OPERATIONS: [usize; 3] = [1_000, 10_000, 100_000];

/// Writes a kernel's body of so many operations.
type Writer = fn(&mut String, &mut Rng, usize);

/// The kinds of kernel, by name.
pub const KINDS: [(&str, Writer); 3] = [("straight", straight), ("branches", branches), ("tasks", tasks)];

/// The values that are live at once, so that the size does not change the pressure on registers.
const LIVE: usize = 8;
const OPERATIONS_A_TASK: usize = 250;

/// The same kernel at every call.
pub fn generate((name, write): (&str, Writer), operations: usize) -> Input {
    let mut source = format!("kernel {name}(state: mut [f32; {LIVE}, n]) {{\n");
    write(&mut source, &mut Rng::with_seed(0), operations);
    Input { name: name.into(), source: source + "}\n", sizes: [("n".into(), 1 << 20)].into() }
}

macro_rules! emit {
    ($source:expr, $($format:tt)*) => { writeln!($source, $($format)*).unwrap() };
}

/// One task of arithmetic with no branch.
fn straight(source: &mut String, random: &mut Rng, operations: usize) {
    emit!(source, "parallel for i in 0..n {{");
    (0..LIVE).for_each(|row| emit!(source, "let v{row} = state[{row}, i];"));
    let end = LIVE + operations / 2;
    for value in LIVE..end {
        let [a, b] = [(); 2].map(|()| value - random.usize(1..LIVE));
        emit!(source, "let v{value} = v{} * v{a} {} v{b};", value - LIVE, if random.bool() { '+' } else { '-' });
    }
    (0..LIVE).for_each(|row| emit!(source, "state[{row}, i] = v{};", end - 1 - row));
    emit!(source, "}}");
}

/// One task of branches that assign variables, with a new variable for each branch.
fn branches(source: &mut String, random: &mut Rng, operations: usize) {
    emit!(source, "parallel for i in 0..n {{");
    (0..LIVE).for_each(|row| emit!(source, "var v{row}: f32 = state[{row}, i];"));
    let end = LIVE + operations / 10;
    for new in LIVE..end {
        let [a, b, c] = [(); 3].map(|()| new - random.usize(1..LIVE));
        emit!(source, "var v{new}: f32 = v{} * v{a} + v{b};", new - LIVE);
        emit!(source, "if v{new} > v{c} {{ v{new} = v{new} * v{b} - v{c}; v{a} = v{a} * v{new} + 0.5; }}");
        emit!(source, "else {{ v{b} = v{b} * v{c} - v{new}; }}");
    }
    (0..LIVE).for_each(|row| emit!(source, "state[{row}, i] = v{};", end - 1 - row));
    emit!(source, "}}");
}

/// Many small tasks of branches and variables.
fn tasks(source: &mut String, random: &mut Rng, operations: usize) {
    (0..operations / OPERATIONS_A_TASK).for_each(|_| branches(source, random, OPERATIONS_A_TASK));
}
