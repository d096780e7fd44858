#[outboard::test]
fn not_async() {}

#[outboard::test(runs = 3)]
async fn unknown_option() {}

#[outboard::test(seeds)]
async fn no_count() {}

#[outboard::test(seeds = 0)]
async fn no_seeds() {}

#[outboard::test(devices = " ,")]
async fn no_devices() {}

#[outboard::test(faults, faults)]
async fn twice() {}

#[outboard::test]
async fn generic<T>() {}

fn main() {}
