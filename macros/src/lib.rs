//! The procedural macros of Outboard. Use them through the `outboard` crate.

mod function;
mod kernel;
mod krate;
mod launcher;
mod module;
mod options;
mod param;
mod stub;
mod test;

use proc_macro::TokenStream;

use function::Function;
use options::Form;

/// Turns a function into one that returns an `Offload`: a future of its result, computed on a
/// device. The function as written stays callable as `name::local(..)`.
///
/// | Form | Body | Runs on |
/// |---|---|---|
/// | `#[offload]` | any Rust, once | a core of a CPU device |
/// | `#[offload(parallel)]` | any Rust, once per item | all cores of a CPU device |
/// | `#[offload(kernel)]` | the portable subset, once per item | SIMD lanes, and every accelerator |
/// | `#[offload(kernel, group = [16, 16])]` | the subset, once per group of items | the same |
/// | `#[offload(helper)]` | the portable subset, in a function or an `impl` | wherever a kernel calls it |
///
/// `reduce = sum | min | max`, or `reduce = a_function, identity = EXPR`, folds the items' return
/// values. `crate = path` says where `outboard` is, for a library that re-exports it. `export` makes
/// it a function of a loadable module. `fast_math` lets a kernel trade identical results for speed.
///
/// | Parameter | In a task | Per item |
/// |---|---|---|
/// | `T` | moved in | the same for every item |
/// | `&[T]`, `&str` | the whole input | the whole input |
/// | `&mut [T]` | the whole, in and out | refused: it would race |
/// | `&T`, `&mut T` | the value of a `Resident<T>`; for `&T`, also of an `Arc<T>` | this item's element |
/// | `#[row] &[T]`, `#[row] &mut [T]` | | this item's row |
/// | `#[shared] &T` | | in `parallel`: one `Arc<T>` or `Resident<T>` for all items |
/// | `#[fold] &mut T` | | in `parallel`: one accumulator for a run of items; not passed by the caller |
/// | `#[out] &mut ..` | starts zeroed, and is not uploaded | the same |
/// | `Item` | | the item's position; not passed by the caller |
/// | `Scatter<T>`, `Tally<T>`, `&[AtomicU32]` | | writes at any index |
#[proc_macro_attribute]
pub fn offload(options: TokenStream, item: TokenStream) -> TokenStream {
    let expanded = match syn::parse(item.clone()) {
        Ok(block) => kernel::expand_impl(options.into(), block),
        Err(_) => Function::parse(options.into(), item.clone().into()).and_then(|it| expand(&it)),
    };
    expanded.unwrap_or_else(|error| stub::expand(item.into(), error)).into()
}

fn expand(function: &Function) -> syn::Result<proc_macro2::TokenStream> {
    let (name, vis) = (&function.name, &function.vis);
    let local = match function.options.form {
        Form::Helper => return kernel::expand_helper(function),
        Form::Kernel => kernel::expand(function)?,
        Form::Task | Form::Parallel => launcher::plain_local(function),
    };
    let launcher = launcher::expand(function)?;
    // An enum, because a module could not see types that are local to an enclosing function.
    Ok(quote::quote! {
        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #vis enum #name {}
        #local
        #launcher
    })
}

/// Lets kernels hold a struct whose fields are all elements: numbers, `bool`, arrays, tuples and
/// other such structs.
///
/// To keep it in a buffer, make it `#[repr(C)]` and derive `bytemuck`'s `Pod` and `Zeroable` too.
/// `#[element(crate = path)]` says where `outboard` is, for a library that re-exports it.
#[proc_macro_derive(Element, attributes(element))]
pub fn derive_element(item: TokenStream) -> TokenStream {
    kernel::derive_element(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a test of an `async fn`. It runs on a `sim` device of its own, which is its default
/// device, under a single-threaded tokio runtime whose clock is paused.
///
/// The function may take a `Device` or a `Sim`, and returns `()` or a `Result`. It also fails if it
/// leaks device memory, leaves a failure unobserved, or deadlocks.
///
/// | Option | Meaning |
/// |---|---|
/// | `seeds = 200` | runs under so many schedules; `OUTBOARD_SEED` replays one |
/// | `seed = 17` | starts from that seed |
/// | `faults` | reruns with each operation failing in turn, where an `Err` is acceptable |
/// | `cancel` | reruns, dropping the test's future at each await point in turn |
/// | `checks` | kernels fail on integer overflow and on clashing scatters |
/// | `devices = "sim,emu"` | makes one test for each; an absent one is skipped unless `OUTBOARD_REQUIRE` names it |
/// | `start_paused = false` | lets the clock run in real time |
/// | `crate = path` | says where `outboard` is |
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    test::expand(options.into(), item.into()).into()
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn inline_all(options: TokenStream, item: TokenStream) -> TokenStream {
    kernel::inline_all(options.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// `#[offload(helper)]` for a function of the library's own that holds nothing but numbers.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn math_helper(_: TokenStream, item: TokenStream) -> TokenStream {
    let expanded = Function::parse(quote::quote!(helper), item.into()).and_then(|mut function| {
        function.options.only_numbers = true;
        expand(&function)
    });
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn module_macro(input: TokenStream) -> TokenStream {
    module::expand(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
