//! Opening, caching, running out of memory, and keeping independent work apart.

use std::process::Command;
use std::sync::mpsc;
use std::{env, fs};

use outboard::native::Arguments;
use outboard::{Device, ErrorKind, Result, offload};

use crate::gpus;

#[offload(kernel)]
fn add(amount: u32, word: &mut u32) {
    *word += amount;
}

#[offload(kernel)]
fn gather(a: &u32, b: &u32, #[out] sum: &mut u32) {
    *sum = a + b;
}

#[tokio::test]
async fn a_missing_gpu_is_unavailable_and_the_list_still_works() -> Result<()> {
    for spec in ["cuda:99", "opencl:99"] {
        assert_eq!(Device::open(spec).await.unwrap_err().kind(), ErrorKind::Unavailable);
    }
    let listed = Device::list().await;
    assert_eq!(listed[0].spec, "emu");
    for gpu in gpus().await? {
        assert!(listed.iter().any(|info| info.spec == gpu.info().spec && !info.runs_rust));
    }
    Ok(())
}

#[tokio::test]
async fn the_driver_running_out_of_memory_is_recoverable() -> Result<()> {
    for gpu in gpus().await? {
        // It is within the limit, but no driver can give all of it at once.
        let error = gpu.zeros::<u8>(gpu.info().memory).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        assert!(error.message().contains(&gpu.info().memory.to_string()), "{error}");
        gpu.synchronize().await?;
        assert_eq!(gpu.zeros::<u8>(3).await?.read().await?, [0; 3]);
    }
    Ok(())
}

#[tokio::test]
async fn one_launch() -> Result<()> {
    crate::agree(async |device| {
        let mut words = [1, 2];
        add(3, &mut words).on(device).await.map(|()| words)
    })
    .await
}

#[tokio::test]
async fn another_process_finds_a_kernel_compiled_unless_it_is_damaged() -> Result<()> {
    let (gpus, cache) = (gpus().await?, tempfile::tempdir().unwrap());
    let Some(gpu) = gpus.first() else { return Ok(()) };
    let launch_elsewhere = || {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", "devices::one_launch"]).env("OUTBOARD_CACHE_DIR", cache.path());
        assert!(
            child.env("OUTBOARD_TEST_DEVICES", &gpu.info().spec).output().unwrap().status.success()
        );
        let entries: Vec<_> =
            fs::read_dir(cache.path().join("kernels")).unwrap().flatten().collect();
        let [entry] = &entries[..] else { panic!("the cache holds {entries:?}") };
        (entry.path(), entry.metadata().unwrap().modified().unwrap())
    };
    let (path, written) = launch_elsewhere();
    assert_eq!(launch_elsewhere().1, written, "it was compiled again");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 100]).unwrap();
    launch_elsewhere();
    assert!(fs::read(&path).unwrap().len() > whole.len() - 100, "it was not mended");
    Ok(())
}

#[tokio::test]
async fn work_passes_a_held_command_and_all_that_waits_for_it() -> Result<()> {
    for gpu in gpus().await? {
        let (mut held, mut free) = (gpu.zeros::<u32>(9).await?, gpu.zeros::<u32>(9).await?);
        let mut readers =
            futures::future::try_join_all((0..20).map(|_| gpu.zeros::<u32>(9))).await?;
        add(1, &mut held).await?;
        let (open, gate) = mpsc::channel::<()>();
        let wait = move |_: &_| gate.recv().or(Ok(()));
        // SAFETY: the closure uses no handle.
        let holding = unsafe { Arguments::new().update(&mut held).call(wait) }.signal();
        readers.iter_mut().for_each(|reader| drop(gather(&held, &held, reader).signal()));

        let mut crowd =
            futures::future::try_join_all((0..100).map(|_| gpu.zeros::<u32>(9))).await?;
        futures::future::try_join_all(crowd.iter_mut().map(|words| add(1, words))).await?;
        add(5, &mut free).await?;
        assert_eq!(free.read().await?, [5; 9]);
        assert!(!holding.is_done());
        drop(open);
        for reader in readers {
            assert_eq!(reader.read().await?, [2; 9]);
        }
    }
    Ok(())
}

#[offload(kernel)]
fn stir(salt: u32, word: &mut u32) {
    assert!(salt != 1700, "unlucky");
    *word = word.rotate_left(3) ^ salt;
}

#[tokio::test]
async fn a_long_chain_keeps_each_launch_and_each_fault_its_own() -> Result<()> {
    crate::agree(async |device| {
        let (mut words, (trigger, gate)) =
            (device.zeros::<u32>(300).await?, outboard::Event::manual());
        drop(add(1, &mut words).after(gate).signal());
        (0..1500).for_each(|salt| drop(stir(salt, &mut words).signal()));
        let halfway = words.read().signal();
        let rest: Vec<_> = (1500..2000).map(|salt| stir(salt, &mut words).signal()).collect();
        trigger.fire();
        let outcomes = futures::future::join_all(rest).await;
        Ok((
            halfway.await?,
            Vec::from_iter(outcomes.into_iter().map(|it| it.map_err(|error| error.kind()))),
        ))
    })
    .await
}

#[tokio::test]
async fn chains_that_keep_joining_stay_in_order() -> Result<()> {
    crate::agree(async |device| {
        let mut rows =
            futures::future::try_join_all((0..40).map(|at| device.upload(vec![at; 64]))).await?;
        for step in 0..1500 {
            let picks =
                [step % 40, (step + 1 + step / 40 % 5) % 40, (step + 6 + step / 7 % 30) % 40];
            let [out, a, b] = rows.get_disjoint_mut(picks).unwrap();
            drop(if step % 3 == 0 && step > 100 {
                gather(a, b, out).signal()
            } else {
                add(step as u32, out).signal()
            });
        }
        futures::future::try_join_all(rows.iter().map(|row| row.read())).await
    })
    .await
}
