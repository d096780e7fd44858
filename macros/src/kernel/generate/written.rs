//! Marks the arithmetic that a user wrote, so that `sim` can tell its overflow from the wrapping
//! that was asked for. Only the recorder compiles a mark, and only tests' builds have any.

use proc_macro2::TokenStream;
use quote::quote_spanned;

use super::uniform;
use crate::kernel::hir::{Value, Var};

const CAN_OVERFLOW: [&str; 8] = ["add", "sub", "mul", "div", "neg", "abs", "shl", "shr"];

/// `computation` is that of `value`, which defines `var`.
pub fn mark(var: Var, value: &Value, computation: TokenStream) -> TokenStream {
    let operations: u8 = match value {
        _ if !cfg!(feature = "test-util") || !var.is_written => return computation,
        Value::Op { function, .. } if CAN_OVERFLOW.contains(&&*function.to_string()) => 1,
        Value::Contract { .. } => 2,
        _ => return computation,
    };
    let records = uniform("RECORDS");
    quote_spanned!(var.span=> {
        if const { #records } { __k::written(#operations); }
        #computation
    })
}
