//! Mirrors under the simulator's schedules, faults and cancellations.

use std::sync::LazyLock;

use outboard::{Device, Mirror, Result, offload};

#[offload(kernel)]
fn append(digit: u32, y: &mut u32) {
    *y = *y * 10 + digit;
}

#[offload(kernel)]
fn set(value: u32, #[out] y: &mut u32) {
    *y = value;
}

#[outboard::test(seeds = 2, faults, cancel, devices = "sim?memory=1KiB")]
async fn a_mirror_is_right_or_an_error_whatever_goes_wrong(device: Device) -> Result<()> {
    let devices = [device, Device::open("sim?memory=1KiB").await?];
    let mut mirrors = [200, 100, 150].map(|len| Mirror::new(vec![9; len]));
    for (at, y) in mirrors.iter_mut().enumerate() {
        set(1, y).on(&devices[at % 2]).await?;
        append(2, y).on(&devices[0]).submit().await?;
    }
    for y in &mut mirrors {
        append(3, &mut y.slice_mut(50..)).on(&devices[1]).await?;
    }
    for y in mirrors {
        assert_eq!(y.into_vec().await?[49..51], [12, 123]);
    }
    Ok(())
}

#[outboard::test(seeds = 3)]
async fn a_static_mirror_outlives_each_run_and_is_no_leak(_device: Device) -> Result<()> {
    static TABLE: LazyLock<Mirror<u32>> = LazyLock::new(|| Mirror::new(vec![0; 1 << 16]));
    set(4, &mut TABLE.shared_mut()).await?;
    assert_eq!(TABLE.read().await?[0], 4);
    append(5, &mut TABLE.shared_mut()).await
}

#[outboard::test(seeds = 3)]
async fn a_large_read_takes_no_simulated_time(_device: Device) -> Result<()> {
    let mut y = Mirror::new(vec![0; 1 << 22]);
    set(4, &mut y).await?;
    let read = tokio::time::timeout(std::time::Duration::from_secs(1), y.read()).await;
    assert_eq!(read.expect("the clock waits for the host's copy")?[0], 4);
    Ok(())
}
