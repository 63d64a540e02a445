//! The stated limits. Input past one is refused before it can exhaust the stack or the memory.

/// The bytes of a source text.
pub const SOURCE_BYTES: usize = 32 << 20;
/// How deep expressions nest, and how deep statements do, counting through calls.
pub const NESTING: usize = 256;
/// The operations of a function, counting those of its callees at each call.
pub const OPERATIONS: usize = 4_000_000;
/// The axes of an array or of a parallel range.
pub const RANK: usize = 32;
/// The parameters and sizes of a function.
pub const PARAMETERS: usize = 4096;
/// The threads of a block.
pub const BLOCK_THREADS: usize = 1024;
/// The bytes of a private or shared array. A target allows less.
pub const LOCAL_ARRAY_BYTES: usize = 16 << 20;
/// The rows or the columns of a fragment.
pub const FRAGMENT_SIDE: usize = 256;
/// Its elements. No wave has registers for more.
pub const FRAGMENT_ELEMENTS: usize = 128 * 128;
/// The components of a vector.
pub const COMPONENTS: usize = 64;
/// The scalars of a struct, with those of its vectors and its structs.
pub const STRUCT_SCALARS: usize = 1024;
/// The elements of a constant table.
pub const TABLE_ELEMENTS: usize = 1 << 20;
/// The values of one `print` or `assert`.
pub const MESSAGE_VALUES: usize = 120;
/// The interpreter's steps that working out one `const` may take.
pub const CONSTANT_STEPS: u64 = 10_000_000;
/// Those that all of a file's may take together.
pub const FILE_CONSTANT_STEPS: u64 = 5 * CONSTANT_STEPS;
