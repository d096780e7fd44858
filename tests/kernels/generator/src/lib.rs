//! Writes seeded random functions that are both kernels and plain Rust.

mod expression;
mod statement;

use proc_macro::TokenStream;

/// `random_kernels!("3..9")` writes a test for each seed of the range. Each test gives `compare`
/// the function as plain Rust, and as a kernel.
#[proc_macro]
pub fn random_kernels(default: TokenStream) -> TokenStream {
    let range = std::env::var("OUTBOARD_KERNEL_SEEDS").unwrap_or_else(|_| default.to_string());
    let seed = |text: &str| text.parse::<u64>().expect("the seeds are a range, such as 0..100");
    let (first, end) = range.trim_matches('"').split_once("..").unwrap_or_default();
    (seed(first)..seed(end)).map(test).collect::<String>().parse().expect("it is Rust")
}

fn test(seed: u64) -> String {
    let body = Writer { state: seed, variables: Vec::new(), targets: Vec::new(), names: 0 }.body();
    let inputs = "at: Item, n: u32, a: &[u64; 2], b: &[f64; 2], all: &[u32]";
    // Through a helper, nothing is known to be uniform until it is inlined.
    let (helper, kernel_body) = match seed % 3 {
        0 => (
            format!("#[offload(helper)] fn helper({inputs}, out: &mut [u64; 4]) {{ {body} }}"),
            "helper(at, n, a, b, all, out);",
        ),
        _ => (String::new(), body.as_str()),
    };
    format!(
        "#[tokio::test]
        #[allow(warnings, clippy::all, unconditional_panic, arithmetic_overflow)]
        async fn seed_{seed}() -> Result<()> {{
            fn plain({inputs}, out: &mut [u64; 4]) {{ {body} }}
            {helper}
            #[offload(kernel)]
            fn kernel({inputs}, #[out] out: &mut [u64; 4]) {{ {kernel_body} }}
            compare({seed}, {body:?}, plain, |n, a, b, all, out| kernel(n, a, b, all, out)).await
        }}"
    )
}

const INTEGERS: [&str; 9] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "usize"];
const FLOATS: [&str; 2] = ["f32", "f64"];

struct Variable {
    name: String,
    ty: &'static str,
    mutable: bool,
    is_array: bool,
}

struct Target {
    label: String,
    is_loop: bool,
}

struct Writer {
    state: u64,
    /// Those in scope.
    variables: Vec<Variable>,
    targets: Vec<Target>,
    names: usize,
}

impl Writer {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn any_type(&mut self) -> &'static str {
        match self.below(6) {
            0 => self.one_of(&FLOATS),
            1 | 2 => self.one_of(&["usize", "i32", "u32"]),
            _ => self.one_of(&INTEGERS),
        }
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// A variable that passes the test, as a place: its name, with an index if it is an array.
    fn place(&mut self, wanted: impl Fn(&Variable) -> bool) -> Option<(String, &'static str)> {
        let fitting: Vec<_> =
            (0..self.variables.len()).filter(|&i| wanted(&self.variables[i])).collect();
        let chosen = if fitting.is_empty() { return None } else { self.one_of(&fitting) };
        let Variable { name, ty, is_array, .. } = &self.variables[chosen];
        let (name, ty) = (name.clone(), *ty);
        Some((
            if *is_array { format!("{name}[{} % 3]", self.expression("usize", 0)) } else { name },
            ty,
        ))
    }
}
