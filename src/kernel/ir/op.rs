//! The operations on scalars.

/// Defines an enum of operations, and a module of their codes for use as const parameters.
macro_rules! operations {
    ($(#[$doc:meta])* $name:ident, $codes:ident { $($(#[$op_doc:meta])* $op:ident = $code:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$op_doc])* $op,)*
        }

        impl $name {
            pub(crate) const fn from_code(code: u8) -> Self {
                [$(Self::$op),*][code as usize]
            }
        }

        #[doc(hidden)]
        pub mod $codes {
            $(pub const $code: u8 = super::$name::$op as u8;)*
            pub const COUNT: usize = [$($code),*].len();
        }
    };
}

operations! {
    /// An operation whose result has the type of its one operand.
    UnaryOp, unary {
        /// Signed integers wrap; floats flip the sign bit.
        Neg = NEG,
        /// Bitwise on integers, logical on `Bool`.
        Not = NOT,
        /// Signed integers wrap; floats clear the sign bit.
        Abs = ABS,
        /// Floats, correctly rounded.
        Sqrt = SQRT,
        /// Floats.
        Floor = FLOOR,
        /// Floats.
        Ceil = CEIL,
        /// Floats.
        Trunc = TRUNC,
        /// Floats, to the nearest integer, ties to even.
        RoundEven = ROUND_EVEN,
        /// Integers.
        CountOnes = COUNT_ONES,
        /// Integers; zero gives the type's width.
        LeadingZeros = LEADING_ZEROS,
        /// Integers; zero gives the type's width.
        TrailingZeros = TRAILING_ZEROS,
        /// Integers.
        ReverseBits = REVERSE_BITS,
        /// Integers.
        SwapBytes = SWAP_BYTES,
    }
}

operations! {
    /// An operation whose result has the type of its two operands. Integers wrap.
    BinaryOp, binary {
        /// Numbers.
        Add = ADD,
        /// Numbers.
        Sub = SUB,
        /// Numbers.
        Mul = MUL,
        /// Numbers. An integer divisor is not zero; `MIN / -1` is `MIN`.
        Div = DIV,
        /// Numbers; `fmod` on floats. An integer divisor is not zero; `MIN % -1` is 0.
        Rem = REM,
        /// Integers and `Bool`.
        And = AND,
        /// Integers and `Bool`.
        Or = OR,
        /// Integers and `Bool`.
        Xor = XOR,
        /// Integers, by `b & (width - 1)`.
        Shl = SHL,
        /// Integers, by `b & (width - 1)`; arithmetic if they are signed.
        Shr = SHR,
        /// Numbers. Floats skip a NaN, and order −0 below +0.
        Min = MIN,
        /// Numbers. Floats skip a NaN, and order −0 below +0.
        Max = MAX,
        /// Floats: `a` with the sign bit of `b`.
        CopySign = COPY_SIGN,
    }
}

operations! {
    /// A comparison of two scalars of any one type. With a NaN only `Ne` is true.
    CompareOp, compare {
        /// `a == b`
        Eq = EQ,
        /// `a != b`
        Ne = NE,
        /// `a < b`
        Lt = LT,
        /// `a <= b`
        Le = LE,
    }
}

operations! {
    /// What an atomic operation leaves in memory.
    AtomicOp, atomic {
        /// What was there.
        Load = LOAD,
        /// The operand.
        Swap = SWAP,
        /// The wrapped sum.
        Add = ADD,
        /// The wrapped difference.
        Sub = SUB,
        /// The bitwise and.
        And = AND,
        /// The bitwise or.
        Or = OR,
        /// The bitwise exclusive or.
        Xor = XOR,
        /// The lesser.
        Min = MIN,
        /// The greater.
        Max = MAX,
        /// The operand if what was there is what was expected, else what was there.
        CompareExchange = COMPARE_EXCHANGE,
    }
}
