//! Each misuse of the macro gives one error, on the user's line. `TRYBUILD=overwrite` rewrites
//! the expected messages.

#[test]
fn misuse_is_refused_with_one_clear_message() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
