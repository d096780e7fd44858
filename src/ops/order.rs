//! Keys as unsigned integers that sort in the same order.

use crate::{Number, offload};

/// An integer of `K::BITS` bits that rises with the key, or with `descending` falls. Either way,
/// −0 is below +0 and every NaN comes last.
#[offload(helper)]
pub fn rank<K: Number>(key: K, descending: bool) -> u64 {
    let (sign, all) = const { (1u64 << (K::BITS - 1), u64::MAX >> (64 - K::BITS)) };
    let flip = if descending { all } else { 0 };
    if const { K::IS_FLOAT } {
        let bits = if const { K::BITS == 32 } {
            (key as f32).to_bits() as u64
        } else {
            (key as f64).to_bits()
        };
        let negative = (bits >> (K::BITS - 1)).wrapping_neg();
        let nan = ((key != key) as u64).wrapping_neg();
        (bits ^ (negative | sign) ^ flip | nan) & all
    } else if const { K::IS_SIGNED } {
        (key as u64 ^ sign ^ flip) & all
    } else {
        key as u64 ^ flip
    }
}
