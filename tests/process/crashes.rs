//! A crash, a hang or a memory bomb costs one call.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;

use outboard::ErrorKind::{Cancelled, Crashed, Panicked, Poisoned};
use outboard::{Device, Item, Result, offload};
use rustix::process::Signal;

use crate::support::{Gate, abort, eventually, fails, open, pid, signal, status_of, wait_at};

#[offload]
fn segfault() {
    eprintln!("about to follow a bad pointer");
    // SAFETY: none; the worker is to die of this.
    unsafe { black_box(std::ptr::dangling_mut::<u64>()).write_volatile(1) }
}

#[offload]
fn recurse(depth: u32) -> u8 {
    let frame = black_box([1; 1024]);
    depth.checked_sub(1).map_or(0, |depth| recurse::local(depth) | black_box(frame)[7])
}

#[offload]
fn exit(code: i32) {
    std::process::exit(code);
}

#[offload]
fn hoard(mebibytes: usize) -> usize {
    black_box((0..mebibytes).map(|_| vec![1u8; 1 << 20]).collect::<Vec<_>>()).len()
}

#[tokio::test]
async fn each_way_to_die_fails_one_call_and_says_how() -> Result<()> {
    #[offload]
    fn chat() {
        eprintln!("an earlier call's words");
    }

    let device = open("heap=64MiB").await?;
    chat().on(&device).await?;
    let error = fails(segfault().on(&device).await, Crashed, &["SIGSEGV", "a bad pointer"]);
    assert_eq!(error.exit_status().and_then(|it| it.signal()), Some(Signal::SEGV.as_raw()));
    assert!(!error.message().contains("earlier"), "{error}");
    fails(abort().on(&device).await, Crashed, &["`abort`", "SIGABRT"]);
    fails(recurse(u32::MAX).on(&device).await, Crashed, &["stack overflow"]);
    for code in [0, 3] {
        let error = fails(exit(code).on(&device).await, Crashed, &[&format!("code {code}")]);
        assert_eq!(error.exit_status().and_then(|it| it.code()), Some(code));
    }
    fails(hoard(80).on(&device).await, Crashed, &["memory allocation of"]);
    assert_eq!(hoard(48).on(&device).await?, 48);
    device.close().await
}

#[tokio::test]
async fn a_panic_keeps_its_worker() -> Result<()> {
    #[offload]
    fn refuse() {
        panic!("not today");
    }

    let device = open("").await?;
    let worker = pid().on(&device).await?;
    let error = fails(refuse().on(&device).await, Panicked, &["not today"]);
    assert_eq!(error.source_line().map(|(file, _)| file), Some(file!()));
    assert_eq!(pid().on(&device).await?, worker);
    Ok(())
}

#[tokio::test]
async fn a_body_in_a_worker_cannot_offload() -> Result<()> {
    #[offload]
    fn nested() -> String {
        format!("{:?}", futures::executor::block_on(pid()).unwrap_err().kind())
    }

    assert_eq!(nested().on(open("").await?).await?, "Unsupported");
    Ok(())
}

#[tokio::test]
async fn the_stack_has_the_size_that_was_asked_for() -> Result<()> {
    fails(recurse(1000).on(open("stack=256KiB").await?).await, Crashed, &["SIGSEGV"]);
    assert_eq!(recurse(20_000).on(open("stack=256MiB").await?).await?, 1);
    Ok(())
}

#[tokio::test]
async fn buffers_do_not_count_against_the_heap() -> Result<()> {
    #[offload(parallel)]
    fn set(#[out] page: &mut [u8; 4096]) {
        page[4095] = 1;
    }

    let mut buffer = open("heap=2MiB").await?.zeros::<u8>(16 << 20).await?;
    set(&mut buffer).await?;
    assert_eq!(buffer.map().await?.last(), Some(&1));
    Ok(())
}

#[tokio::test]
async fn calls_that_are_queued_or_running_beside_a_crash_go_on() -> Result<()> {
    let (device, gate) = (Device::open("process?workers=2").await?, Gate::new());
    let (mut beside, mut victim) = (device.zeros(1).await?, device.zeros(1).await?);
    let (running, doomed) = (wait_at(gate.path(), &mut beside).signal(), Gate::new());
    let crashing = wait_at(doomed.path(), &mut victim).signal();
    let queued: Vec<_> = (0..20).map(|n| hoard(n % 2).on(&device).signal()).collect();
    gate.arrival();
    signal(doomed.arrival(), Signal::KILL);
    fails(crashing.await, Crashed, &["SIGKILL"]);
    assert_eq!(futures::future::try_join_all(queued).await?.iter().sum::<usize>(), 10);
    drop(gate);
    running.await?;
    assert_eq!(beside.read().await?, [1]);
    assert_eq!(fails(victim.read().await, Poisoned, &[]).first_cause().kind(), Crashed);
    Ok(())
}

#[tokio::test]
async fn a_call_that_its_worker_never_saw_runs_once_in_the_next() -> Result<()> {
    let (device, gate) = (open("").await?, Gate::new());
    let (worker, mut count) = (pid().on(&device).await?, device.zeros(1).await?);
    signal(worker, Signal::STOP);
    let threads = || crate::support::numbers_in(format!("/proc/{worker}/task"));
    eventually(|| threads().into_iter().all(|it| status_of(it).is_some_and(|it| it.0 == 'T')));
    let call = wait_at(gate.path(), &mut count).signal();
    signal(worker, Signal::KILL);
    assert_ne!(gate.arrival(), worker);
    drop(gate);
    call.await?;
    assert_eq!(count.read().await?, [1]);
    Ok(())
}

#[tokio::test]
async fn a_cancelled_call_that_does_not_stop_is_killed() -> Result<()> {
    #[offload(kernel)]
    fn endless(x: &mut u32) {
        while *x != 1 {
            *x += 2;
        }
    }

    let (device, gate) = (open("kill_after=20ms").await?, Gate::new());
    let mut count = device.zeros(1).await?;
    let stuck = wait_at(gate.path(), &mut count).signal();
    let (worker, queued) = (gate.arrival(), pid().on(&device).signal());
    stuck.cancel();
    fails(stuck.await, Cancelled, &[]);
    assert_eq!(status_of(worker), None);
    assert_ne!(queued.await?, worker);
    fails(count.read().await, Poisoned, &[]);

    let mut x = device.upload([1]).await?;
    endless(&mut x).await?;
    x.fill(0).await?;
    let spinning = endless(&mut x).signal();
    spinning.cancel();
    fails(spinning.await, Cancelled, &[]);
    device.close().await
}

#[tokio::test]
async fn a_cancelled_call_that_stops_keeps_its_worker() -> Result<()> {
    #[offload]
    fn until_cancelled(gate: std::path::PathBuf) {
        std::fs::write(gate.join(std::process::id().to_string()), "").unwrap();
        eventually(outboard::cancelled);
    }

    let (device, gate) = (open("kill_after=1h").await?, Gate::new());
    let call = until_cancelled(gate.path()).on(&device).signal();
    let worker = gate.arrival();
    call.cancel();
    fails(call.await, Cancelled, &[]);
    assert_eq!(pid().on(&device).await?, worker);
    Ok(())
}

#[tokio::test]
async fn a_kill_never_hits_the_call_that_comes_next() -> Result<()> {
    let device = open("kill_after=0").await?;
    for pause in 0..50 {
        pid().on(&device).await?;
        let (cancelled, next) = (pid().on(&device).signal(), hoard(1).on(&device).signal());
        cancelled.cancel();
        (0..pause * 40).for_each(|_| std::hint::spin_loop());
        assert_eq!(next.await?, 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_runaway_write_spoils_no_other_buffer() -> Result<()> {
    #[offload]
    fn overrun(input: &[u8], output: &mut [u8], from_input: bool, step: isize) {
        let mut at = if from_input { input.as_ptr().cast_mut() } else { output.as_mut_ptr() };
        loop {
            // SAFETY: none; the worker is to die of this.
            unsafe { at.write_volatile(0xff) };
            at = black_box(at.wrapping_offset(step));
        }
    }

    #[offload]
    fn touch(bytes: &mut [u8]) {
        bytes[0] = 0;
    }

    let device = open("").await?;
    for (from_input, step) in [(false, 1), (false, -1), (true, 1)] {
        let [mut before, mut output, input, mut after] = [
            device.zeros(10).await?,
            device.zeros(10).await?,
            device.zeros(10).await?,
            device.zeros(10).await?,
        ];
        touch(&mut before).await?;
        touch(&mut after).await?;
        fails(overrun(&input, &mut output, from_input, step).await, Crashed, &["SIGSEGV"]);
        for buffer in [before, input, after] {
            assert_eq!(buffer.read().await?, [0; 10]);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_crash_leaves_borrowed_outputs_as_they_were() -> Result<()> {
    #[offload(parallel)]
    fn write_then_die(at: Item, number: &mut u32, flag: &mut bool) {
        (*number, *flag) = (1, true);
        if at.index == 900 {
            std::process::abort();
        }
    }

    let (device, mut numbers, mut flags) = (open("").await?, [0; 1000], [false; 1000]);
    fails(write_then_die(&mut numbers, &mut flags).on(&device).await, Crashed, &[]);
    assert_eq!((numbers, flags), ([0; 1000], [false; 1000]));
    Ok(())
}

#[tokio::test]
async fn a_worker_that_garbles_its_rings_costs_calls_and_never_a_wrong_answer() -> Result<()> {
    /// Overwrites all that it shares with the host, and then dies or goes on.
    #[offload]
    fn garble(seed: u64) -> u64 {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let line = maps.lines().find(|line| line.contains("outboard-rings")).unwrap();
        let mut bounds = line.split([' ', '-']).map(|it| usize::from_str_radix(it, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        let fill = [Some(0), Some(u64::MAX), None][seed as usize % 3];
        for address in (start..end).step_by(8) {
            // SAFETY: it is mapped, and all atomics.
            unsafe { (address as *mut u64).write_volatile(fill.unwrap_or_else(|| random.u64(..))) };
        }
        if seed % 2 == 1 {
            abort::local();
        }
        seed
    }

    let device = open("").await?;
    for seed in 0..6 {
        match garble(seed).on(&device).await {
            Ok(echo) => assert_eq!(echo, seed),
            failure => drop(fails(failure, Crashed, &[])),
        }
        assert_eq!(hoard(1).on(&device).await?, 1);
    }
    Ok(())
}
