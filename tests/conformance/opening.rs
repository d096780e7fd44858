//! Lists of specs, and the variables that choose and hide devices.

use outboard::ErrorKind::{InvalidArgument, Unavailable};
use outboard::{Device, Mirror, Result};

use crate::harness::{Fails, assert_mentions};
use crate::kernels::{add, count, sum};

cases! { once: a_list_opens_the_first_available_device, a_mistake_in_a_list_is_not_passed_over }

alone! {
    the_default_device_falls_back: Some("vortex, emu?cores=3"),
    only_what_is_listed_can_be_opened: None,
    the_default_device_is_a_visible_one: None,
    a_bad_list_of_visible_devices_is_named: None,
}

fn show(devices: &str) {
    // SAFETY: the case has its process to itself, and no other thread reads the environment.
    unsafe { std::env::set_var("OUTBOARD_DEVICES", devices) };
}

async fn a_list_opens_the_first_available_device() -> Result<()> {
    let device = Device::open(" cuda:99 , emu:1,emu?cores=3, emu,").await?;
    assert_eq!((&*device.info().spec, device.info().cores), ("emu", 3));
    let [(first, why), (second, _)] = device.passed_over() else { panic!("two were passed over") };
    assert_eq!((&**first, why.kind(), &**second), ("cuda:99", Unavailable, "emu:1"));
    assert!(Device::open("emu,cuda").await?.passed_over().is_empty());
    assert_mentions(Device::open("cuda:99,emu:1").await.fails(Unavailable), &["cuda:99", "emu:1"]);
    Ok(())
}

async fn a_mistake_in_a_list_is_not_passed_over() -> Result<()> {
    for (list, mistake) in
        [("emu?cors=2,emu", "cors"), ("cudda,emu", "cudda"), ("emu,cudda", "cudda")]
    {
        assert_mentions(Device::open(list).await.fails(InvalidArgument), &[mistake]);
    }
    Device::open(",").await.fails(InvalidArgument);
    Ok(())
}

async fn the_default_device_falls_back() -> Result<()> {
    let mut y = Mirror::new(vec![1; 2]);
    add(1, &mut y).signal();
    assert_eq!(sum(&y).await?, 4);
    let device = Device::open_default().await?;
    assert_eq!((device.info().cores, &*device.passed_over()[0].0), (3, "vortex"));
    Ok(())
}

async fn only_what_is_listed_can_be_opened() -> Result<()> {
    let listed = async || Vec::from_iter(Device::list().await.into_iter().map(|info| info.spec));
    let all = listed().await;
    show(&Vec::from_iter(all.iter().rev().cloned()).join(", "));
    assert!(listed().await.iter().eq(all.iter().rev()));
    show("cuda:99, EMU:0");
    assert_eq!(listed().await, ["emu"]);
    assert_eq!(Device::open("cuda:0, emu?cores=5").await?.info().cores, 5);
    assert_mentions(
        Device::open("cuda:0").await.fails(Unavailable),
        &["OUTBOARD_DEVICES", "cuda:99"],
    );
    show("emu:7");
    assert_mentions(Device::open("emu").await.fails(Unavailable), &["there is no `emu:7`"]);
    show("none");
    assert!(listed().await.is_empty());
    assert_mentions(count().grid(1).await.fails(Unavailable), &["OUTBOARD_DEVICES", "none"]);
    assert!(Mirror::new(vec![1u8; 1 << 20]).read().await?.iter().all(|it| *it == 1));
    show(" ");
    assert_eq!(listed().await, all);
    Ok(())
}

async fn the_default_device_is_a_visible_one() -> Result<()> {
    show("vortex, sim");
    let device = Device::open_default().await?;
    assert_eq!((&*device.info().spec, device.passed_over().len()), ("sim", 1));
    Ok(())
}

async fn a_bad_list_of_visible_devices_is_named() -> Result<()> {
    for (list, mistake) in [("emu,gpu", "gpu"), ("emu?cores=2", "options"), ("cuda:x", "`x`")] {
        show(list);
        let refusal = Device::open("emu").await.fails(InvalidArgument);
        assert_mentions(refusal, &["OUTBOARD_DEVICES", mistake]);
        assert!(Device::list().await.is_empty());
    }
    Ok(())
}
