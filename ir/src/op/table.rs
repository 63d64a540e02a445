//! The table of operations. The parser, the printer, the builder, the verifier and the passes all ask it.
//!
//! An operation is generic in one type, `T`, which its class limits. For an operation on an array's element, `T` is the
//! element's type, and the array and its indices come before the operands that the row lists. An effect may name the
//! pure operation by which it combines values. `per` says among which threads a result is the same, where that does not
//! follow from the operands.
//!
//! The public rows are the language's. The internal ones stand only in thread IR, and in what stands for an external
//! function.

/// Hands the table to a macro, so that the enum, the builder's methods and C's functions are made from the same rows.
#[macro_export]
macro_rules! op_table {
    ($receiver:ident) => {
        $receiver! { public {
            // op         method          syntax      class     effect  operands -> result, description
            Add           add             Infix("+")  Number    Pure    (a: T, b: T) -> T "`a + b`. Integers wrap.";
            Sub           sub             Infix("-")  Number    Pure    (a: T, b: T) -> T "`a - b`. Integers wrap.";
            Mul           mul             Infix("*")  Number    Pure    (a: T, b: T) -> T "`a * b`. Integers wrap.";
            Div           div             Infix("/")  Number    Pure    (a: T, b: T) -> T "`a / b`. Integers round toward zero, and `a / 0` is 0.";
            Rem           rem             Infix("%")  Number    Pure    (a: T, b: T) -> T "`a % b`, with the sign of `a`. For integers, `a % 0` is `a`.";
            Shl           shl             Infix("<<") Integer   Pure    (a: T, count: Count) -> T "`a << count`, the count taken modulo the width.";
            Shr           shr             Infix(">>") Integer   Pure    (a: T, count: Count) -> T "`a >> count`, the count taken modulo the width. A signed `a` keeps its sign.";
            And           and             Infix("&")  Logical   Pure    (a: T, b: T) -> T "`a & b`.";
            Xor           xor             Infix("^")  Logical   Pure    (a: T, b: T) -> T "`a ^ b`.";
            Or            or              Infix("|")  Logical   Pure    (a: T, b: T) -> T "`a | b`.";
            Eq            eq              Infix("==") Ordered   Pure    (a: T, b: T) -> Bool "`a == b`.";
            Ne            ne              Infix("!=") Ordered   Pure    (a: T, b: T) -> Bool "`a != b`.";
            Lt            lt              Infix("<")  Ordered   Pure    (a: T, b: T) -> Bool "`a < b`.";
            Le            le              Infix("<=") Ordered   Pure    (a: T, b: T) -> Bool "`a <= b`.";
            Gt            gt              Infix(">")  Ordered   Pure    (a: T, b: T) -> Bool "`a > b`.";
            Ge            ge              Infix(">=") Ordered   Pure    (a: T, b: T) -> Bool "`a >= b`.";
            Neg           neg             Prefix("-") Number    Pure    (a: T) -> T "`-a`. Integers wrap.";
            Not           not             Prefix("!") Logical   Pure    (a: T) -> T "`!a`.";
            Cast          cast            Own         Any       Pure    (a: T) -> Given "`a as ty`.";
            Select        select          Call        Any       Pure    (condition: Bool, a: T, b: T) -> T "`a` if the condition holds, else `b`.";
            Abs           abs             Call        Number    Pure    (a: T) -> T "The magnitude. Integers wrap.";
            Min           min             Call        Number    Pure    (a: T, b: T) -> T "The lesser, ignoring a NaN.";
            Max           max             Call        Number    Pure    (a: T, b: T) -> T "The greater, ignoring a NaN.";
            Clamp         clamp           Call        Number    Pure    (a: T, low: T, high: T) -> T "`min(max(a, low), high)`.";
            Fma           fma             Call        Float     Pure    (a: T, b: T, c: T) -> T "`a * b + c`, rounded once.";
            Sqrt          sqrt            Call        Float     Pure    (a: T) -> T "The square root.";
            Rsqrt         rsqrt           Call        Float     Pure    (a: T) -> T "One over the square root.";
            Cbrt          cbrt            Call        Float     Pure    (a: T) -> T "The cube root.";
            Floor         floor           Call        Float     Pure    (a: T) -> T "Rounds down.";
            Ceil          ceil            Call        Float     Pure    (a: T) -> T "Rounds up.";
            Trunc         trunc           Call        Float     Pure    (a: T) -> T "Rounds toward zero.";
            Round         round           Call        Float     Pure    (a: T) -> T "Rounds to nearest, ties to even.";
            Exp           exp             Call        Float     Pure    (a: T) -> T "e to the power of `a`.";
            Exp2          exp2            Call        Float     Pure    (a: T) -> T "2 to the power of `a`.";
            Expm1         expm1           Call        Float     Pure    (a: T) -> T "`exp(a) - 1`, accurate near zero.";
            Log           log             Call        Float     Pure    (a: T) -> T "The natural logarithm.";
            Log2          log2            Call        Float     Pure    (a: T) -> T "The logarithm to base 2.";
            Log10         log10           Call        Float     Pure    (a: T) -> T "The logarithm to base 10.";
            Log1p         log1p           Call        Float     Pure    (a: T) -> T "`log(1 + a)`, accurate near zero.";
            Pow           pow             Call        Float     Pure    (a: T, b: T) -> T "`a` to the power of `b`.";
            Sin           sin             Call        Float     Pure    (a: T) -> T "The sine.";
            Cos           cos             Call        Float     Pure    (a: T) -> T "The cosine.";
            Tan           tan             Call        Float     Pure    (a: T) -> T "The tangent.";
            Asin          asin            Call        Float     Pure    (a: T) -> T "The inverse sine.";
            Acos          acos            Call        Float     Pure    (a: T) -> T "The inverse cosine.";
            Atan          atan            Call        Float     Pure    (a: T) -> T "The inverse tangent.";
            Atan2         atan2           Call        Float     Pure    (y: T, x: T) -> T "The angle of the point (x, y).";
            Sinh          sinh            Call        Float     Pure    (a: T) -> T "The hyperbolic sine.";
            Cosh          cosh            Call        Float     Pure    (a: T) -> T "The hyperbolic cosine.";
            Tanh          tanh            Call        Float     Pure    (a: T) -> T "The hyperbolic tangent.";
            Erf           erf             Call        Float     Pure    (a: T) -> T "The error function.";
            Hypot         hypot           Call        Float     Pure    (a: T, b: T) -> T "`sqrt(a * a + b * b)`, without undue overflow.";
            Copysign      copysign        Call        Float     Pure    (a: T, b: T) -> T "The magnitude of `a` with the sign of `b`.";
            StopGradient  stop_gradient   Call        Float     Pure    (a: T) -> T "`a`, with a derivative of zero.";
            WithSlope     with_slope      Call        Float     Pure    (a: T, x: T, slope: T) -> T "`a`, whose derivative has `slope` times that of `x` added to it.";
            IsNan         is_nan          Call        Float     Pure    (a: T) -> Bool "Whether `a` is NaN.";
            IsInf         is_inf          Call        Float     Pure    (a: T) -> Bool "Whether `a` is infinite.";
            CountOnes     count_ones      Call        Integer   Pure    (a: T) -> T "The bits that are set.";
            LeadingZeros  leading_zeros   Call        Integer   Pure    (a: T) -> T "The clear bits above the highest set one.";
            TrailingZeros trailing_zeros  Call        Integer   Pure    (a: T) -> T "The clear bits below the lowest set one.";
            ToBits        to_bits         Call        AnyFloat  Pure    (a: T) -> Bits "A float's encoding, as the unsigned integer of its width.";
            FromBits      float_from_bits Own         Unsigned  Pure    (bits: T) -> Given "The float of type `ty` with this encoding.";
            Load          load            Own         Any       Read    () -> T "Reads an element.";
            Store         store           Own         Any       Write   (value: T) -> Nothing "Writes an element.";
            AtomicLoad    atomic_load     Call        Atomic    AtomicRead () -> T per Lane "Reads an element atomically.";
            AtomicStore   atomic_store    Call        Atomic    Atomic  (value: T) -> Nothing "Writes an element atomically.";
            AtomicAdd     atomic_add      Call        Atomic    Atomic[Add] (value: T) -> T per Lane "Adds to an element, and gives its old value.";
            AtomicSub     atomic_sub      Call        Atomic    Atomic[Sub] (value: T) -> T per Lane "Subtracts from an element, and gives its old value.";
            AtomicMin     atomic_min      Call        Atomic    Atomic[Min] (value: T) -> T per Lane "Keeps the lesser, ignoring a NaN, and gives the old value.";
            AtomicMax     atomic_max      Call        Atomic    Atomic[Max] (value: T) -> T per Lane "Keeps the greater, ignoring a NaN, and gives the old value.";
            AtomicAnd     atomic_and      Call        IntegerWord Atomic[And] (value: T) -> T per Lane "`&=` on an element; gives its old value.";
            AtomicOr      atomic_or       Call        IntegerWord Atomic[Or] (value: T) -> T per Lane "`|=` on an element; gives its old value.";
            AtomicXor     atomic_xor      Call        IntegerWord Atomic[Xor] (value: T) -> T per Lane "`^=` on an element; gives its old value.";
            AtomicExchange atomic_exchange Call       Atomic    Atomic  (value: T) -> T per Lane "Replaces an element, and gives its old value.";
            AtomicCas     atomic_cas      Call        Atomic    Atomic  (expected: T, value: T) -> T per Lane "Replaces an element that has the bits of `expected`; gives its old value.";
            BlockFence    block_fence     Call        Any       Fence   () -> Nothing "An acquire-release fence within the block.";
            DeviceFence   device_fence    Call        Any       Fence   () -> Nothing "An acquire-release fence across the device.";
            ThreadId      thread_id       Call        Any       Id      (axis: Count) -> I64 per Lane "The thread's place in its block, along one of the block's axes.";
            BlockId       block_id        Call        Any       Id      (axis: Count) -> I64 per Block "The block's place in the range, along one of the block's axes.";
            WaveSize      wave_size       Call        Any       Id      () -> I64 per Launch "The lanes of a wave.";
            LaneId        lane_id         Call        Any       Id      () -> I64 per Lane "The thread's place in its wave.";
            Barrier       barrier         Call        Any       Block   () -> Nothing "Waits for the block, and orders memory within it.";
            BlockSum      block_sum       Call        Number    Block[Add] (a: T) -> T per Block "The sum over the block.";
            BlockMin      block_min       Call        Number    Block[Min] (a: T) -> T per Block "The least in the block, ignoring NaNs.";
            BlockMax      block_max       Call        Number    Block[Max] (a: T) -> T per Block "The greatest in the block, ignoring NaNs.";
            BlockScanAdd  block_scan_add  Call        Number    Block[Add] (a: T) -> T per Lane "The sum over the block's threads up to and with this one.";
            WaveSum       wave_sum        Call        Number    Wave[Add] (a: T) -> T per Wave "The sum over the wave.";
            WaveMin       wave_min        Call        Number    Wave[Min] (a: T) -> T per Wave "The least in the wave, ignoring NaNs.";
            WaveMax       wave_max        Call        Number    Wave[Max] (a: T) -> T per Wave "The greatest in the wave, ignoring NaNs.";
            WaveShuffle   wave_shuffle    Call        Any       Wave    (a: T, lane: Count) -> T per Lane "The `a` of another lane. The lane's number wraps.";
            WaveBallot    wave_ballot     Call        Any       Wave    (condition: Bool) -> U64 per Wave "A bit for each lane in which the condition holds.";
            WaveAny       wave_any        Call        Any       Wave[Or] (condition: Bool) -> Bool per Wave "Whether the condition holds in some lane.";
            WaveAll       wave_all        Call        Any       Wave[And] (condition: Bool) -> Bool per Wave "Whether the condition holds in every lane.";
            FragmentSplat fragment_splat  Call        Any       Wave    (value: T, rows: Immediate, columns: Immediate) -> Fragment per Wave "A fragment with one value in every element.";
            FragmentLoad  fragment_load   Call        Any       WaveRead (rows: Immediate, columns: Immediate) -> Fragment per Wave "The fragment that starts at an element, along the last two axes. Past their ends it is zero.";
            FragmentStore fragment_store  Call        Any       WaveWrite (fragment: Fragment) -> Nothing "Writes a fragment from an element on, but for what is past the ends of the last two axes.";
            FragmentMma   fragment_mma    Call        Any       Wave    (a: Fragment, b: Fragment, c: Fragment) -> Fragment per Wave "The matrix product of `a` and `b`, plus `c`.";
            FragmentTranspose fragment_transpose Call Any       Wave    (a: Fragment) -> Fragment per Wave "The transpose.";
            FragmentSum   fragment_sum    Call        Number    Wave[Add] (a: Fragment, axis: Immediate) -> Fragment per Wave "The sums along an axis, which is left 1 long.";
            FragmentMin   fragment_min    Call        Number    Wave[Min] (a: Fragment, axis: Immediate) -> Fragment per Wave "The least along an axis, ignoring NaNs.";
            FragmentMax   fragment_max    Call        Number    Wave[Max] (a: Fragment, axis: Immediate) -> Fragment per Wave "The greatest along an axis, ignoring NaNs.";
        } internal {
            Lend          lend            Call        Any       AtomicRead () -> U64 per Lane "An element's address, through which an external function may read its array.";
            LendMut       lend_mut        Call        Any       Atomic  () -> U64 per Lane "As that, and it may write too.";
            CallPure      call_pure       Call        Any       Opaque  (function: Immediate, arguments: Several) -> Given "Calls the module's external function of this number, whose result follows from its arguments.";
            CallExternal  call_external   Call        Any       Fence   (function: Immediate, arguments: Several) -> Given per Lane "Calls any other.";
            AddExact      add_exact       Call        Integer   Pure    (a: T, b: T) -> T "`a + b`, or any value if that wraps in the type or in the signed one of its width.";
            SubExact      sub_exact       Call        Integer   Pure    (a: T, b: T) -> T "`a - b`, likewise.";
            MulExact      mul_exact       Call        Integer   Pure    (a: T, b: T) -> T "`a * b`, likewise.";
            Pack          pack            Call        Any       Pure    (values: Several) -> U32 "The word that has these small values' encodings, the first lowest.";
            LoadWide      load_wide       Call        Any       Read    (alignment: Immediate) -> Several "Reads an element and those after it. Its address is a multiple of `alignment`.";
            StoreWide     store_wide      Call        Any       Write   (alignment: Immediate, values: Several) -> Nothing "Writes an element and those after it, likewise.";
            AtomicAddWide atomic_add_wide Call        Float     Atomic  (values: Several) -> Nothing "Adds to an element and those after it, each atomically.";
            LocalId       local_id        Call        Any       Id      (axis: Immediate) -> U32 per Lane "The thread's place in the launched block, along x, y or z.";
            GroupId       group_id        Call        Any       Id      (axis: Immediate) -> U32 per Block "The block's place in the launched grid, along x, y or z.";
            PerLane       per_lane        Call        Any       Id      (a: T) -> T per Lane "`a`, which a back end must take to differ between lanes.";
            Settle        settle          Call        Any       Id      (a: T) -> T "`a`, computed here into a vector register. The code generator cannot see through it.";
            ThreadMemory  thread_memory   Call        Any       Runtime (bytes: Count, updates: Count) -> U64 per Lane "On the CPU, the address of new memory for this thread. It is 0 unless its share of the updates is worth that.";
            Stop          stop            Call        Any       Runtime () -> Nothing "Ends the thread after a failed assert, and perhaps others with it.";
            WaveScanAdd   wave_scan_add   Call        Number    Wave[Add] (a: T) -> T per Lane "The sum over the wave's lanes up to and with this one.";
            WaveScanMin   wave_scan_min   Call        Number    Wave[Min] (a: T) -> T per Lane "The least of those.";
            WaveScanMax   wave_scan_max   Call        Number    Wave[Max] (a: T) -> T per Lane "The greatest of those.";
            WaveScanAnd   wave_scan_and   Call        Integer   Wave[And] (a: T) -> T per Lane "Their `&`.";
            WaveScanOr    wave_scan_or    Call        Integer   Wave[Or] (a: T) -> T per Lane "Their `|`.";
            WaveScanXor   wave_scan_xor   Call        Integer   Wave[Xor] (a: T) -> T per Lane "Their `^`.";
            WaveBroadcast wave_broadcast  Call        Any       Wave    (a: T, lane: Count) -> T per Wave "The `a` of one lane, which all name alike.";
            WavePermute   wave_permute    Call        Any       Wave    (a: T, lane: Count, thread: Count) -> T per Lane "The `a` of the lane that each names. `thread` is its own number in the block.";
            WaveShiftUp   wave_shift_up   Call        Any       Wave    (a: T, distance: Immediate) -> T per Lane "The `a` of the lane that is this far below, where there is one.";
            WaveBarrier   wave_barrier    Call        Any       WaveBarrier () -> Nothing "Orders memory within the wave.";
            MatrixMultiply matrix_multiply Call       Any       Wave    (instruction: Immediate, values: Several) -> Several per Lane "A row of the table of matrix instructions, on the lane's parts of two factors and an addend.";
            LoadMatrices  load_matrices   Call        Any       WaveRead (transposes: Immediate) -> Several per Lane "Each lane names an aligned row of eight 16-bit words. From each eight rows it gets two words, as `ldmatrix` deals them.";
            ActiveLanes   active_lanes    Call        Any       Vote    () -> U64 per Wave "A bit for each lane of the wave that is here together with this one.";
            Vote          vote            Call        Any       Vote    (lanes: Count, condition: Bool) -> U64 per Wave "A bit for each of those lanes in which the condition holds.";
            FirstLane     first_lane      Call        Any       Vote    (lanes: Count, a: T) -> T per Wave "The `a` of the lowest of those lanes.";
            LanesBelow    lanes_below     Call        Any       Id      (bits: Count) -> U32 per Lane "How many of the bits belong to lower lanes.";
        } }
    };
}
