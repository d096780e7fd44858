//! Scalar types, constants, and how Rust values lie in memory.

use std::fmt;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the Rust type of that name")]
pub enum Scalar {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Scalar {
    /// The size in memory, in bytes. A `Bool` is one byte, 0 or 1.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether it is `F32` or `F64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is a signed integer.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether it is an integer, signed or not.
    #[inline]
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }
}

/// A scalar of any type. It formats as the Rust value would.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Constant {
    ty: Scalar,
    bits: u64,
}

impl Constant {
    /// Takes as many of the low `bits` as the type has.
    #[inline]
    pub const fn new(ty: Scalar, bits: u64) -> Self {
        Self { ty, bits: bits & (u64::MAX >> (64 - 8 * ty.size())) }
    }

    /// Its type.
    pub const fn ty(self) -> Scalar {
        self.ty
    }

    /// Its bits, extended with zeros.
    pub const fn bits(self) -> u64 {
        self.bits
    }

    /// Its bits, extended with the sign.
    pub const fn signed(self) -> i64 {
        let spare = 64 - 8 * self.ty.size();
        (self.bits << spare) as i64 >> spare
    }
}

macro_rules! format_as_value {
    ($($format:ident),*) => {$(
        impl fmt::$format for Constant {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.ty {
                    Scalar::Bool => fmt::$format::fmt(&(self.bits != 0), f),
                    Scalar::F32 => fmt::$format::fmt(&f32::from_bits(self.bits as u32), f),
                    Scalar::F64 => fmt::$format::fmt(&f64::from_bits(self.bits), f),
                    ty if ty.is_signed() => fmt::$format::fmt(&self.signed(), f),
                    _ => fmt::$format::fmt(&self.bits, f),
                }
            }
        }
    )*};
}
format_as_value!(Display, Debug);

macro_rules! format_as_bits {
    ($($format:ident),*) => {$(
        impl fmt::$format for Constant {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(&self.bits, f)
            }
        }
    )*};
}
format_as_bits!(LowerHex, UpperHex, Binary);

/// One scalar of a Rust value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// In bytes from the start of the value.
    pub offset: usize,
    /// Its type.
    pub ty: Scalar,
}

/// How a Rust value lies in memory, on the host and on every device.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// In bytes, padding included.
    pub size: usize,
    /// In bytes.
    pub align: usize,
    /// Its scalars in the order of the source, which need not be that of their offsets.
    pub fields: Vec<Field>,
}

impl Layout {
    /// The bytes of a value, with its padding zeroed.
    ///
    /// # Safety
    /// `value` points to a live value with this layout, such as the slot of a by-value parameter.
    pub unsafe fn bytes_of(&self, value: *const u8) -> Vec<u8> {
        let mut bytes = vec![0; self.size];
        for &Field { offset, ty } in &self.fields {
            // SAFETY: the caller's value has an initialised scalar here.
            let field = unsafe { std::slice::from_raw_parts(value.add(offset), ty.size()) };
            bytes[offset..][..ty.size()].copy_from_slice(field);
        }
        bytes
    }

    /// Builds a Rust value from the bytes that a device wrote.
    ///
    /// # Safety
    /// `value` is valid for a write of the type with this layout.
    ///
    /// # Panics
    /// If `bytes` ends before a field does.
    pub unsafe fn write(&self, bytes: &[u8], value: *mut u8) {
        for &Field { offset, ty } in &self.fields {
            let field = match ty {
                Scalar::Bool => &[u8::from(bytes[offset] != 0)],
                _ => &bytes[offset..][..ty.size()],
            };
            // SAFETY: the field lies within the caller's value, and these bits are valid for it.
            unsafe { value.add(offset).copy_from_nonoverlapping(field.as_ptr(), field.len()) };
        }
    }
}
