//! What a worker is given, and what it has to say.

use std::collections::BTreeMap;
use std::env;
use std::sync::atomic::{AtomicUsize, Ordering};

use outboard::ErrorKind::{InvalidArgument, Unavailable};
use outboard::{Device, Priority, Result, StreamOptions, offload};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};

use crate::support::{Gate, alone, assert_mentions, fails, open, wait_at};

#[offload]
fn speak(word: &str) {
    print!("[out {word}]");
    eprintln!("[err {word}]");
}

#[test]
fn output_reaches_the_host_before_the_result() {
    let case = async {
        speak("hidden").on(open("").await?).await?;
        let device = Device::open("process?workers=1").await?;
        for _ in 0..50 {
            speak("shown").on(&device).await?;
            print!("[host]");
            eprintln!("[host]");
            std::io::Write::flush(&mut std::io::stdout()).unwrap();
        }
        Ok(())
    };
    if let Some([out, err]) = alone(|it| it, case) {
        assert_mentions(&out, &[&"[out shown][host]".repeat(50)]);
        assert_eq!(err, "[err shown]\n[host]\n".repeat(50));
        assert!(!out.contains("hidden"));
    }
}

#[test]
fn events_and_logged_output_reach_the_hosts_subscriber() {
    #[offload]
    fn log() {
        tracing::warn!(target: "decoder", size = 3, name = "a", ratio = 0.5, "odd {}", "file");
        tracing::debug!("unwanted");
        (0..5000).for_each(|line| tracing::info!(line, "{:100}", "more than a ring holds"));
    }

    let case = async {
        tracing_subscriber::fmt().with_ansi(false).without_time().init();
        let device = Device::open("process?workers=1&output=log").await?;
        log().on(&device).await?;
        println!("[host]");
        speak("logged").on(&device).await?;
        device.close().await
    };
    if let Some([out, err]) = alone(|it| it, case) {
        let (before, after) = out.split_once("[host]").unwrap();
        assert_mentions(
            before,
            &["WARN decoder: odd file size=3 name=\"a\" ratio=0.5", "line=4999"],
        );
        assert_mentions(
            after,
            &["outboard::worker: [out logged]", "[err logged]", "stream=\"stderr\""],
        );
        assert!(!out.contains("unwanted") && err.is_empty(), "{err}");
    }
}

#[test]
fn logged_stdout_comes_before_the_result() {
    #[offload]
    fn say() {
        println!("[worker]");
    }

    let case = async {
        let log = tracing_subscriber::fmt().with_ansi(false).without_time();
        log.with_writer(std::io::stderr).init();
        let device = Device::open("process?workers=1&output=log").await?;
        for _ in 0..200 {
            say().on(&device).await?;
            eprintln!("[host]");
        }
        Ok(())
    };
    if let Some([_, err]) = alone(|it| it, case) {
        let turns = err.lines().map(|line| line.contains("[host]"));
        assert!(turns.eq([false, true].repeat(200)), "{err}");
    }
}

#[test]
fn the_environment_is_inherited_filtered_or_overridden() {
    #[offload]
    fn variables() -> BTreeMap<String, String> {
        env::vars().filter(|(name, _)| name != "LD_LIBRARY_PATH").collect()
    }

    let case = async {
        let seen = async |options| {
            let variables = variables().on(open(options).await?).await?;
            Result::<_>::Ok(variables.iter().map(|(k, v)| format!("{k}={v};")).collect::<String>())
        };
        assert_mentions(seen("").await?, &["Colour=Red;", "Card_Colour=Blue;"]);
        assert_mentions(seen("env.Colour=Deep Green").await?, &[";Colour=Deep Green;", "Card_"]);
        assert_eq!(seen("env=none&env.Path=/A=b").await?, "Path=/A=b;");
        assert_eq!(seen("env=none&env.Log=a=info,b&start=lazy").await?, "Log=a=info,b;");
        assert_eq!(seen("env_prefix=Card").await?, "Colour=Blue;");
        assert_mentions(seen("env_prefix=Card_&env=inherit").await?, &[";Colour=Blue;", "Card_"]);
        Ok(())
    };
    alone(|it| it.env("Colour", "Red").env("Card_Colour", "Blue"), case);
}

#[tokio::test]
async fn workers_keep_to_their_cpus() -> Result<()> {
    #[offload(parallel)]
    fn cpus() -> Vec<usize> {
        let allowed = sched_getaffinity(None).unwrap();
        (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect()
    }

    let cpu = sched_getcpu();
    let device = Device::open(format!("process:1,process?cpus={cpu},{cpu},emu")).await?;
    assert_eq!((device.info().cores, cpus().grid(1).on(&device).await?), (1, vec![vec![cpu]]));
    Ok(())
}

#[tokio::test]
async fn waiting_calls_get_a_worker_by_priority() -> Result<()> {
    #[offload]
    fn turn() -> usize {
        static TURNS: AtomicUsize = AtomicUsize::new(0);
        TURNS.fetch_add(1, Ordering::Relaxed)
    }

    let (device, gate) = (open("").await?, Gate::new());
    wait_at(gate.path(), &mut device.zeros(1).await?).signal();
    gate.arrival();
    let calls = [Priority::Low, Priority::Normal, Priority::High].map(|priority| {
        turn().on(device.stream_with(StreamOptions::new().priority(priority)).unwrap()).signal()
    });
    drop(gate);
    assert_eq!(futures::future::try_join_all(calls).await?, [2, 1, 0]);
    Ok(())
}

#[tokio::test]
async fn a_bad_spec_says_what_is_wrong() {
    for (options, part) in [
        ("workers=0", "from 1 to"),
        ("heap=lots", "a size"),
        ("heap=512", "at least 1.0 MiB"),
        ("stack=1KiB", "at least"),
        ("kill_after=100", "100ms"),
        ("kill_after=-1s", "100ms"),
        ("cpus=3-1", "0-3,6"),
        ("cpus=0-99999999999", "may use"),
        ("start=soon", "eager or lazy"),
        ("env.=1", "variable"),
        ("worker=2", "workers"),
    ] {
        fails(Device::open(format!("process?{options}")).await, InvalidArgument, &[part]);
    }
    fails(Device::open("process:1").await, Unavailable, &["process:1"]);
    let typed = Device::open(" Process ? Workers = 1 & Kill-After = 1.5 s & heap=1g").await;
    assert_eq!(typed.unwrap().info().cores, 1);
}
