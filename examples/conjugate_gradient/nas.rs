//! The matrix of the NAS CG benchmark, class S.

use crate::solver::Row;

pub const ORDER: usize = 1400;
pub const SHIFT: f64 = 10.0;
const ENTRIES_PER_VECTOR: usize = 7;
const LEAST_EIGENVALUE: f64 = 0.1;

/// The benchmark's generator: multiplication by 5¹³, modulo 2⁴⁶.
struct Random(u64);

impl Random {
    fn next(&mut self) -> f64 {
        const MODULUS: u64 = 1 << 46;
        self.0 = self.0.wrapping_mul(5u64.pow(13)) % MODULUS;
        self.0 as f64 / MODULUS as f64
    }
}

/// A sum of outer products of sparse random vectors, in falling weights, with a shifted diagonal.
pub fn matrix() -> Vec<Row> {
    let mut random = Random(314_159_265);
    // The benchmark spends the first number on something else.
    random.next();

    let mut rows = vec![Row::new(); ORDER];
    for i in 0..ORDER {
        let weight = LEAST_EIGENVALUE.powf(i as f64 / ORDER as f64);
        let mut vector = sparse_vector(&mut random);
        vector.insert(i as u32, 0.5);
        for (&row, a) in &vector {
            for (&column, b) in &vector {
                *rows[row as usize].entry(column).or_default() += weight * (a * b);
            }
        }
        *rows[i].entry(i as u32).or_default() += LEAST_EIGENVALUE - SHIFT;
    }
    rows
}

fn sparse_vector(random: &mut Random) -> Row {
    let mut vector = Row::new();
    while vector.len() < ENTRIES_PER_VECTOR {
        let value = random.next();
        let position = (random.next() * ORDER.next_power_of_two() as f64) as usize;
        if position < ORDER {
            vector.entry(position as u32).or_insert(value);
        }
    }
    vector
}
