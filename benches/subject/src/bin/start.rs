//! The smallest program that awaits Outboard from tokio.

#[outboard::offload]
fn one() -> u32 {
    1
}

#[tokio::main]
async fn main() -> outboard::Result<()> {
    println!("{}", one().await?);
    Ok(())
}
