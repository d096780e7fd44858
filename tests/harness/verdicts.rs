//! What fails a test, what does not, and what the report says.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use outboard::test::{Fixture, Harness, Sim};
use outboard::{Device, ErrorKind, Event, Result, offload};

use crate::common::{add, assert_mentions, echo, explode, report, run_apart};

#[test]
fn a_leak_names_the_buffer() {
    let text = report(Harness::new(), async |device| {
        std::mem::forget(device.zeros::<u32>(25).label("lost").await.unwrap());
    });
    assert_mentions(&text, &["leaked", "100 bytes were made by `zeros` \"lost\"", file!()]);
}

#[test]
fn a_leak_on_any_device_that_the_test_opened_counts() {
    let text = report(Harness::new(), async |_| {
        std::mem::forget(Device::open("emu").await?.zeros::<u8>(9).await?);
        Result::<()>::Ok(())
    });
    assert_mentions(&text, &["9 bytes are still in use on `emu`"]);
}

#[test]
fn a_forgotten_resident_is_a_leak() {
    for spec in ["sim", "emu"] {
        let text = report(Harness::new().device(spec), async |_| {
            std::mem::forget(echo(1).keep().await.unwrap());
        });
        assert_mentions(&text, &["leaked", "a `Resident<u32>` was never dropped"]);
        Harness::new().device(spec).run(async |_| echo(1).keep().await.map(drop));
    }
}

#[test]
fn a_label_that_nothing_has_is_named() {
    let text = report(Harness::new().seeds(3), async |device| {
        Sim::of(&device).fail_next("ecko", ErrorKind::Failed);
        echo(1).label("first").await.map(drop)
    });
    assert_mentions(&text, &[r#"`fail_next("ecko", ..)` did nothing"#, r#"["echo", "first"]"#]);
    let text = report(Harness::new(), async |device| {
        Sim::of(&device).latency("uplaod", Duration::from_secs(1));
        device.upload(vec![1]).await.map(drop)
    });
    assert_mentions(&text, &[r#"`latency("uplaod", ..)` did nothing"#]);
}

#[outboard::test(seeds = 4)]
async fn a_label_that_one_device_meets_under_one_seed_is_right(sim: Sim) -> Result<()> {
    sim.fail_next("echo", ErrorKind::Failed);
    if sim.seed() == 0 {
        assert_eq!(echo(1).on(Sim::new(1)).await?, 1);
    }
    Ok(())
}

#[test]
fn a_label_that_is_met_only_after_a_fault_is_right() {
    for harness in [Harness::new().faults(), Harness::new().faults().most_reruns(1)] {
        harness.run(async |device| {
            Sim::of(&device).latency("fallback", Duration::from_secs(1));
            echo(0).await?;
            match echo(1).await {
                Ok(_) => Ok(()),
                Err(_) => echo(2).label("fallback").await.map(drop),
            }
        });
    }
}

#[outboard::test]
#[ignore = "run by `a_replayed_seed_need_not_meet_a_label`"]
async fn meets_its_label_under_seed_0(sim: Sim) -> Result<()> {
    sim.latency("echo", Duration::from_secs(1));
    if sim.seed() == 0 {
        echo(1).await?;
    }
    Ok(())
}

#[test]
fn a_replayed_seed_need_not_meet_a_label() {
    let (has_passed, text) =
        run_apart("verdicts::meets_its_label_under_seed_0", &[("OUTBOARD_SEED", "7")]);
    assert!(has_passed, "{text}");
}

#[outboard::test(devices = "sim,emu", seeds = 10)]
async fn pending_work_and_running_tasks_are_no_leak(device: Device) -> Result<()> {
    let (mut y, kept) = (device.zeros::<u32>(4).await?, device.zeros::<u32>(4).await?);
    add(1, &mut y).signal();
    add(1, &mut y).after(Event::when(std::future::pending::<()>())).signal();
    tokio::spawn(async move {
        std::future::pending::<()>().await;
        drop(kept);
    });
    Ok(())
}

#[outboard::test(devices = "sim,emu", seeds = 5)]
#[cfg_attr(not(target_os = "linux"), ignore = "it takes a look at threads")]
async fn the_buffer_of_a_thread_that_is_winding_down_is_no_leak(device: Device) -> Result<()> {
    let (y, (_open, closed)) = (device.zeros::<u32>(4).await?, mpsc::channel::<()>());
    std::thread::spawn(move || {
        closed.recv().unwrap_err();
        // It stands for the thread's clearing up.
        std::thread::sleep(Duration::from_millis(30));
        drop(y);
    });
    Ok(())
}

#[test]
fn an_unobserved_failure_is_shown() {
    for spec in ["sim", "emu"] {
        let text =
            report(Harness::new().device(spec), async |_| drop(explode().label("bomb").signal()));
        assert_mentions(&text, &["unobserved", "`explode` \"bomb\"", "it exploded"]);
    }
    let text = report(Harness::new(), async |_| drop(explode().on(Sim::new(1)).signal()));
    assert_mentions(&text, &["unobserved", "it exploded"]);
}

#[outboard::test]
async fn a_failure_that_was_seen_is_not(device: Device) {
    assert!(explode().signal().await.is_err());
    assert!(explode().signal().event().await.is_err());
    drop(explode().signal());
    assert!(device.synchronize().await.is_err());
}

#[test]
fn a_deadlock_says_who_waits_for_what() {
    for spec in ["sim", "emu"] {
        let text = report(Harness::new().device(spec), async |device| {
            let (_trigger, go) = Event::manual();
            let mut y = device.zeros::<u32>(4).await?;
            add(1, &mut y).after(go).label("first").signal();
            y.read().label("second").await
        });
        let waits = [
            "waits for its trigger",
            ") waits for [1] `Event::manual`",
            "[2] `add` \"first\"",
            ") waits for [2] `add`",
        ];
        assert_mentions(&text, &["deadlock", "`read` \"second\"", "a task awaits it", file!()]);
        assert_mentions(&text, &waits);
    }
}

#[test]
fn a_deadlock_at_a_gate_or_in_a_body_is_found() {
    #[offload]
    fn receive(channel: mpsc::Receiver<()>) {
        let _ = channel.recv();
    }
    let text = report(Harness::new(), async |device| {
        let sim = Sim::of(&device);
        let (_gates, (_send, channel)) = ([sim.hold("echo"), sim.hold("typo")], mpsc::channel());
        futures::try_join!(echo(1), receive(channel))
    });
    assert_mentions(
        &text,
        &["\"echo\" is closed, and holds `echo`", "nothing has reached it", "`receive`"],
    );
}

#[test]
fn a_deadlock_inside_a_poll_is_found() {
    let text = report(Harness::new(), async |_| {
        let (_trigger, never) = Event::manual();
        futures::executor::block_on(never)
    });
    assert_mentions(&text, &["deadlock", "waits for its trigger"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_blocking_call_that_waits_for_the_paused_clock_is_a_deadlock() {
    let text = report(Harness::new(), async |device| {
        Sim::of(&device).latency("echo", Duration::from_millis(5));
        tokio::task::spawn_blocking(|| futures::executor::block_on(echo(1))).await
    });
    assert_mentions(&text, &["deadlock", "`spawn_blocking`", "`start_paused = false`", "`echo`"]);
}

#[outboard::test]
async fn a_wait_for_a_thread_or_a_device_is_no_deadlock() -> Result<()> {
    #[offload]
    fn dawdle() {
        std::thread::sleep(Duration::from_millis(40));
    }
    for thread in [std::thread::Builder::new(), std::thread::Builder::new().name("named".into())] {
        let (trigger, fired) = Event::manual();
        let fire = || (dawdle::local(), trigger.fire());
        thread.spawn(fire).unwrap();
        echo(1).after(fired).await?;
    }
    tokio::task::spawn_blocking(dawdle::local).await.unwrap();
    dawdle().on(Device::open("emu").await?).await
}

#[test]
fn an_await_of_an_event_is_shown_with_its_line() {
    let line = line!() + 3;
    let text = report(Harness::new(), async |_| {
        let (_trigger, never) = Event::manual();
        Event::all([never]).await
    });
    assert_mentions(&text, &[&format!("a task awaits it at {}:{line}", file!())]);
}

#[test]
fn a_wait_for_a_lock_that_another_test_holds_is_no_deadlock() {
    static LOCK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let test = || {
        Harness::new().start_paused(false).run(async |_| {
            let _alone = LOCK.lock().await;
            tokio::time::sleep(Duration::from_millis(400)).await;
        });
    };
    let other = std::thread::spawn(test);
    test();
    other.join().unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_wait_for_another_process_is_no_deadlock() {
    use std::process::{Command, Stdio};
    let mut child = Command::new("sleep").arg("0.6").stdout(Stdio::piped()).spawn().unwrap();
    let output = Mutex::new(child.stdout.take());
    Harness::new().run(move |_| {
        let output = output.lock().unwrap().take().unwrap();
        async { tokio::net::unix::pipe::Receiver::from_owned_fd(output.into())?.readable().await }
    });
    child.wait().unwrap();
}

#[test]
fn faults_fail_each_operation_in_each_way() {
    let errors = Arc::new(Mutex::new(Vec::new()));
    let seen = errors.clone();
    Harness::new().faults().run(move |device| {
        let seen = seen.clone();
        let program = async move {
            let mut y = device.upload(vec![1; 4]).await?;
            add(1, &mut y).await?;
            y.read().await
        };
        async move {
            program.await.inspect_err(|error| {
                seen.lock().unwrap().push((error.name().unwrap(), error.kind()))
            })
        }
    });
    use ErrorKind::{DeviceLost, Failed, OutOfMemory, Panicked};
    let upload = [OutOfMemory, Failed, DeviceLost].map(|kind| ("upload", kind));
    let add = [Panicked, OutOfMemory, DeviceLost].map(|kind| ("add", kind));
    let read = [Failed, DeviceLost].map(|kind| ("read", kind));
    assert_eq!(*errors.lock().unwrap(), [&upload[..], &add, &read].concat());
}

#[test]
fn under_faults_a_panic_or_a_hang_fails_and_so_does_an_error_without_one() {
    let text = report(Harness::new().faults(), async |_| assert!(echo(1).await.is_ok()));
    assert_mentions(&text, &["the test panicked", "`faults` had `echo`", "OUTBOARD_SEED=0"]);
    let text = report(Harness::new().faults(), async |_| {
        if echo(1).await.is_err() {
            std::future::pending().await
        }
    });
    assert_mentions(&text, &["deadlock", "`faults` had `echo`"]);
    let text = report(Harness::new().faults(), async |_| explode().await);
    assert_mentions(&text, &["returned an error", "with seed 0."]);
}

#[test]
fn under_faults_a_panic_in_a_task_is_no_mere_error() {
    let task = || async { assert!(echo(1).await.is_ok(), "it trusted the device") };
    let text = report(Harness::new().faults(), move |_| tokio::spawn(task()));
    assert_mentions(&text, &["panicked: it trusted the device, in a task at", "`faults` had"]);
}

#[outboard::test(faults)]
async fn unless_a_task_panics_without_faults_too() -> Result<u32> {
    assert!(tokio::spawn(async { panic!("on purpose") }).await.is_err());
    echo(1).await
}

#[test]
fn cancel_drops_the_test_at_each_await_point() {
    static REACHED: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
    Harness::new().cancel().run(async |_| {
        for reached in &REACHED[..3] {
            reached.fetch_add(1, Ordering::Relaxed);
            echo(1).await.unwrap();
        }
        REACHED[3].fetch_add(1, Ordering::Relaxed);
    });
    assert_eq!(REACHED.each_ref().map(|count| count.load(Ordering::Relaxed)), [4, 3, 2, 1]);
}

#[test]
fn cancel_finds_what_is_freed_only_at_the_end() {
    let text = report(Harness::new().cancel(), async |device| {
        let mut y = std::mem::ManuallyDrop::new(device.zeros::<u32>(4).await?);
        add(1, &mut *y).await.map(|()| drop(std::mem::ManuallyDrop::into_inner(y)))
    });
    assert_mentions(&text, &["leaked", "await point 2 of 2"]);
}

#[test]
#[ignore = "it waits out a limit of 10 s"]
fn a_retry_that_never_gives_up_hangs() {
    let text = report(Harness::new().faults(), async |_| while echo(1).await.is_err() {});
    assert_mentions(&text, &["hangs", "losing the device"]);
}

#[test]
#[ignore = "it waits out a limit of 15 s"]
fn a_ticker_does_not_hide_a_deadlock() {
    let text = report(Harness::new(), async |_| {
        tokio::spawn(async {
            loop {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        });
        let (_trigger, never) = Event::manual();
        never.await
    });
    assert_mentions(&text, &["its timers fire", "waits for its trigger"]);
}

#[outboard::test(cancel)]
#[ignore = "it outlasts a limit of 10 s"]
async fn long_work_that_a_rerun_never_gets_to_cancel_is_no_hang() {
    #[offload]
    fn toil() {
        for _ in (0..1200).take_while(|_| !outboard::cancelled()) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    let signal = toil().signal();
    tokio::task::yield_now().await;
    signal.cancel();
}
