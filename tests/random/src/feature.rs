//! What a generated case can hold, so that a test can tell when the generator stops making something.

macro_rules! features {
    ($($name:ident)*) => {
        /// A construct or a kind of launch. Operations and types are not here: they are read from the parsed kernel.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[allow(missing_docs, reason = "the names say it")]
        pub enum Feature {
            $($name),*
        }

        impl Feature {
            /// Every feature.
            pub const ALL: &[Feature] = &[$(Feature::$name),*];
        }
    };
}

features! {
    Const Shadowing ElseIf While Loop For Break Continue LabelledJump SkippedIteration
    ReturnFromFunction ReturnBetweenTasks KernelResults
    SeveralResults ArrayParameter MutableArrayParameter FunctionCalledTwice CooperativeFunction
    PrivateArray PrivateArrayBetweenTasks SerialStore ValueFromSerialCode
    SeveralTasks TaskUnderBranch TaskUnderLoop StreamingTask
    Rank1 Rank2 Rank3 Rank4 Rank5
    NegativeStart HugeStart EmptyRange ReversedRange BoundFromMemory ComputedBound
    LengthOf1024s LengthOf256s LengthOf4s RaggedLength
    Stencil RowsOfOwnElements DivisionByArgument
    Block BlockOfPartWaves GridCap SharedArray SharedAtomic GlobalExchangeInBlock BarrierInLoop
    AtomicOnOneAddress Histogram AtomicInInnerLoop AtomicReadBack AtomicBesideRead AtomicResult Append
    Print PassingAssert FallibleAssert IndexOutOfBounds
    AllDense OffsetByOne Sliced PaddedRows Transposed Reversed Broadcast
    Overlapping Interleaved PassedTwice PassedTwiceShifted SecondLaunch
    Packing Extracting Rotate Masks Widened Saturation Carry SmallDivision BitCount Median DotProduct Choice
    Fraction Scaling UniformOperands ErrorBounds Nest Fragments BlockOfWaves Views
}
