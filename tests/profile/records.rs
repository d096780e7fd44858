//! Profiles, hooks and a signal's timings.

use std::sync::{Arc, Mutex};

use futures::StreamExt;
use outboard::profile::{Kind, Phase, Track};
use outboard::{Device, ErrorKind, Event, Fusion, Graph, Mirror, Result};

use crate::common::{add, divide, names, records_of, square, total};

#[outboard::test(devices = "emu,sim,process,opencl")]
async fn each_operation_leaves_a_record_whose_phases_add_up(device: Device) -> Result<()> {
    let (profile, stream) = (device.profile(), device.stream());
    let mut y = device.upload(&[1u32; 1000]).await?;
    let line = line!() + 1;
    add(2, &mut y).on(&stream).label("more").signal();
    assert_eq!(y.read().await?, [3; 1000]);

    let records = records_of(profile).await;
    assert_eq!(names(&records), ["upload", "add", "read"]);
    let bytes = records.iter().map(|it| (it.launch.bytes_in, it.launch.bytes_out));
    let bytes = Vec::from_iter(bytes);
    assert_eq!((bytes[0], bytes[2]), ((4000, 0), (0, 4000)));

    let launch = &records[1].launch;
    assert_eq!((launch.kind, launch.grid, launch.stream), (Kind::Kernel, [1000, 1, 1], Some(1)));
    assert_eq!(launch.label.as_deref(), Some("more"));
    assert_eq!((launch.call_site.file(), launch.call_site.line()), (file!(), line));
    assert_eq!(launch.device.spec, device.info().spec);
    assert_eq!(records[2].after(), [launch.id]);
    assert!(records[1].slices().iter().any(|it| matches!(it.track, Track::Core(_))));
    assert!(!records[1].timings()[Phase::Compute].is_zero());

    for record in &records {
        let (life, steps) = (record.time(), record.steps());
        assert_eq!(record.timings().total(), life.end - life.start, "{record:?}");
        let end =
            steps.iter().try_fold(life.start, |at, it| (it.1.start == at).then_some(it.1.end));
        assert_eq!(end, Some(life.end), "{steps:?}");
    }
    Ok(())
}

#[outboard::test(devices = "emu,sim")]
async fn borrowed_arguments_count_each_way(device: Device) -> Result<()> {
    let profile = device.profile();
    let mut numbers = [1u32; 100];
    total(&numbers).on(&device).await?;
    add(1, &mut numbers).on(&device).await?;
    let records = records_of(profile).await;
    let bytes = records.iter().map(|it| (it.launch.bytes_in, it.launch.bytes_out));
    assert_eq!(Vec::from_iter(bytes), [(400, 0), (400, 400)]);
    Ok(())
}

#[outboard::test(devices = "emu")]
async fn data_that_is_handed_over_counts_no_bytes(device: Device) -> Result<()> {
    let profile = device.profile();
    total(vec![1u32; 100]).on(&device).await?;
    device.upload(vec![1u32; 100]).await?.into_vec().await?;
    let records = records_of(profile).await;
    assert_eq!(names(&records), ["total", "upload", "into_vec"]);
    assert!(records.iter().all(|it| it.launch.bytes_in + it.launch.bytes_out == 0));
    Ok(())
}

#[outboard::test(seeds = 20)]
async fn a_stream_is_sampled_alone_and_only_so_often(device: Device) -> Result<()> {
    let (watched, other) = (device.stream(), device.stream());
    let profile = watched.profile_next(3);
    for x in 0..5 {
        square(x).on(&other).label("other").signal();
        square(x).on(&watched).label(x.to_string()).signal();
    }
    let labels = profile.map(|record| record.launch.label.unwrap().to_string());
    assert_eq!(labels.collect::<Vec<_>>().await, ["0", "1", "2"]);
    assert!(device.profile_next(0).next().await.is_none());
    device.synchronize().await
}

#[outboard::test(seeds = 20, faults, cancel)]
async fn a_profile_ends_whatever_becomes_of_its_work(device: Device) -> Result<()> {
    let profile = device.profile();
    let work = async {
        let mut y = device.zeros::<u32>(10).await?;
        let added = add(1, &mut y).signal();
        let read = y.read().await;
        added.await.and(read)
    };
    let outcome = work.await;
    let records = records_of(profile).await;
    assert_eq!(records.iter().any(|it| it.failure.is_some()), outcome.is_err(), "{records:?}");
    outcome.map(drop)
}

#[outboard::test(devices = "emu,sim")]
async fn failures_are_recorded_by_kind(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(10).await?;
    let profile = device.profile();
    let (_trigger, never) = Event::manual();
    let cancelled = square(1).on(&device).after(never).signal();
    cancelled.cancel();
    cancelled.await.unwrap_err();
    add(1, &mut y).grid(3).await.unwrap_err();
    divide(0, &mut y).await.unwrap_err();
    y.read().await.unwrap_err();

    let records = records_of(profile).await;
    let kinds = Vec::from_iter(records.iter().filter_map(|record| record.failure));
    use ErrorKind::{Cancelled, InvalidArgument, Panicked, Poisoned};
    assert_eq!(kinds, [Cancelled, InvalidArgument, Panicked, Poisoned]);
    assert!(records[0].time_on_device().is_none());
    Ok(())
}

#[outboard::test]
async fn closing_or_dropping_the_device_ends_its_profiles() -> Result<()> {
    let device = Device::open("emu").await?;
    let profile = device.profile();
    square(2).on(&device).signal();
    device.close().await?;
    assert_eq!(profile.count().await, 1);
    assert_eq!(device.profile().count().await, 0);

    let profile = Device::open("emu").await?.profile();
    assert_eq!(profile.count().await, 0);
    Ok(())
}

#[outboard::test(devices = "emu")]
async fn an_unread_profile_is_bounded_and_says_what_it_dropped(device: Device) -> Result<()> {
    let profile = device.profile();
    let mut graph = Graph::new();
    graph.add(square(1).on(&device))?;
    graph.replay(65_545).await?;
    assert_eq!(profile.dropped(), 10, "the replay has a record too");
    assert_eq!(records_of(profile).await.len(), 65_536);
    Ok(())
}

#[outboard::test(devices = "sim", seeds = 2)]
async fn each_step_of_a_transfer_names_the_users_call(device: Device) -> Result<()> {
    let (profile, folder) = (device.profile(), tempfile::tempdir().unwrap());
    let (path, mut sent) = (folder.path().join("chunks"), Vec::new());
    device.zeros::<u8>(3 << 19).await?.save(&path).await?;
    let mut loaded = device.load::<u8>(&path).await?;
    loaded.send(&mut sent).await?;
    loaded.receive(&sent[..]).await?;
    device.receive::<u8>(&sent[..]).await?.map_mut().await?[0] = 1;
    device.synchronize().await?;
    let records = records_of(profile).await;
    assert_eq!(names(&records).iter().filter(|name| **name == "map_mut").count(), 2);
    for record in records {
        assert_eq!(record.launch.call_site.file(), file!(), "{}", record.launch.name);
    }
    Ok(())
}

#[outboard::test(devices = "sim")]
async fn a_mirror_shows_the_moves_that_it_made(device: Device) -> Result<()> {
    let (profile, mut y) = (device.profile(), Mirror::new(vec![1u32; 100]));
    add(1, &mut y).on(&device).await?;
    add(1, &mut y).on(&device).await?;
    y.read().await?;
    let records = records_of(profile).await;
    assert_eq!(records.iter().map(|it| it.launch.bytes_in).sum::<u64>(), 400);
    assert_eq!(records.iter().map(|it| it.launch.bytes_out).sum::<u64>(), 400);
    Ok(())
}

#[outboard::test(devices = "sim")]
async fn an_upload_that_is_skipped_is_not_one_of_the_samples(device: Device) -> Result<()> {
    #[outboard::offload(kernel)]
    fn set(value: u32, #[out] y: &mut u32) {
        *y = value;
    }
    let work = async || {
        let (y, (trigger, go)) = (Mirror::new(vec![1u32; 100]), Event::manual());
        let mut view = y.shared_mut();
        let mut write = set(2, &mut view).on(&device).after(go);
        assert!(futures::poll!(&mut write).is_pending());
        // It is submitted behind the upload, before that is known to be needless.
        let sum = total(&y).on(&device).signal();
        trigger.fire();
        write.await?;
        assert_eq!(sum.await?, 200);
        device.synchronize().await
    };
    let profile = device.profile();
    work().await?;
    let all = records_of(profile).await;
    let profile = device.profile_next(all.len());
    work().await?;
    assert_eq!(profile.count().await, all.len());
    Ok(())
}

#[outboard::test(devices = "emu")]
async fn fused_kernels_share_the_first_ones_slices(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(1 << 16).await?;
    let (profile, launches) = (device.profile(), Arc::new(Mutex::new(0)));
    let counted = launches.clone();
    let _hook = device.on_launch(move |_| *counted.lock().unwrap() += 1);
    Fusion::Always.scope(|| (0..3).for_each(|_| drop(add(1, &mut y).signal())));
    let records = records_of(profile).await;
    let heads = Vec::from_iter(records.iter().map(|record| record.fused_into));
    assert_eq!(heads, [None, Some(records[0].launch.id), Some(records[0].launch.id)]);
    assert!(records[1].slices().is_empty() && !records[0].slices().is_empty());
    assert_eq!(*launches.lock().unwrap(), 3);
    Ok(())
}

#[outboard::test(devices = "emu,sim,process")]
async fn a_hook_sees_each_launch_before_it_runs_until_it_is_dropped(device: Device) -> Result<()> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let hook = device.on_launch(move |launch| noted.lock().unwrap().push(launch.name));
    let panicking = device.on_launch(|_| std::panic::resume_unwind(Box::new("in a hook")));

    let (trigger, event) = Event::manual();
    let held = square(3).on(&device).after(event).signal();
    assert!(seen.lock().unwrap().is_empty());
    trigger.fire();
    assert_eq!(held.await?, 9);
    let mut graph = Graph::new();
    graph.add(total(vec![1, 2]).on(&device))?;
    graph.replay(2).await?;

    drop((hook, panicking));
    square(3).on(&device).await?;
    assert_eq!(*seen.lock().unwrap(), ["square", "replay", "total", "total"]);
    Ok(())
}

#[outboard::test(devices = "emu,sim")]
async fn only_a_timed_signal_has_timings(device: Device) -> Result<()> {
    let (trigger, event) = Event::manual();
    let mut timed = square(3).on(&device).after(event).timed().signal();
    let mut plain = square(3).on(&device).signal();
    assert_eq!(timed.timings(), None);
    trigger.fire();
    assert_eq!(((&mut timed).await?, (&mut plain).await?), (9, 9));
    assert!(!timed.timings().unwrap()[Phase::Compute].is_zero());
    assert_eq!(plain.timings(), None);
    Ok(())
}

#[outboard::test(devices = "emu,sim")]
async fn a_stopped_profile_does_not_wait_for_a_future_to_be_polled(device: Device) -> Result<()> {
    let (profile, (trigger, event)) = (device.profile(), Event::manual());
    let (later, mut given_up) = (device.profile(), square(3).on(&device).after(event).signal());
    assert!(futures::poll!(&mut given_up).is_pending());
    trigger.fire();
    device.synchronize().await?;

    let records = futures::FutureExt::now_or_never(records_of(profile));
    assert_eq!(names(&records.expect("its work is over")), ["square"]);
    assert_eq!(given_up.await?, 9);
    assert_eq!(names(&records_of(later).await), ["square"]);
    Ok(())
}

#[outboard::test(devices = "emu,sim")]
async fn bytes_that_a_failure_kept_from_being_copied_do_not_count(device: Device) -> Result<()> {
    let mut y = device.zeros::<u32>(100).await?;
    let (profile, (_trigger, never)) = (device.profile(), Event::manual());
    divide(0, &mut [1u32; 100]).on(&device).await.unwrap_err();
    let read = y.read().after(never.clone()).signal();
    read.cancel();
    read.await.unwrap_err();
    let write = y.write(vec![1; 100]).after(never).signal();
    write.cancel();
    write.await.unwrap_err();

    let records = records_of(profile).await;
    let bytes = records.iter().map(|it| (it.launch.bytes_in, it.launch.bytes_out));
    assert_eq!(Vec::from_iter(bytes), [(400, 0), (0, 0), (0, 0)]);
    Ok(())
}
