//! How workers start and end, and what they leave behind.

use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs};

use outboard::ErrorKind::{Crashed, Unavailable};
use outboard::{Device, Result, offload};

use crate::support::{Gate, abort, alone, assert_mentions, children, command_alone, eventually};
use crate::support::{fails, numbers_in, open, pid, status_of, wait_at};

const DIE_AT_START: &str = "OUTBOARD_TEST_DIE_AT_START";

static IS_CONSTRUCTED: AtomicBool = AtomicBool::new(false);

/// As a C library would have.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        IS_CONSTRUCTED.store(true, Relaxed);
        if let Some(tally) = env::var_os(DIE_AT_START) {
            fs::write(std::path::Path::new(&tally).join(std::process::id().to_string()), "")
                .unwrap();
            eprintln!("no licence");
            std::process::exit(9);
        }
    }
    construct
};

#[tokio::test]
async fn a_worker_has_run_the_programs_constructors() -> Result<()> {
    #[offload]
    fn is_constructed() -> bool {
        IS_CONSTRUCTED.load(Relaxed)
    }

    assert!(is_constructed().on(open("").await?).await?);
    Ok(())
}

#[tokio::test]
async fn a_worker_that_dies_at_every_start_is_reported_and_left_alone() -> Result<()> {
    let starts = tempfile::tempdir().unwrap();
    let options = format!("env.{DIE_AT_START}={}", starts.path().display());
    fails(open(&options).await, Unavailable, &["5 times", "code 9", "no licence"]);
    assert_eq!(numbers_in(&starts).len(), 5);

    let device = open(&(options + "&start=lazy")).await?;
    fails(pid().on(&device).await, Unavailable, &["no licence"]);
    assert_eq!(device.upload([1, 2]).await?.read().await?, [1, 2]);
    device.close().await?;
    assert_eq!(numbers_in(&starts).len(), 10);
    Ok(())
}

#[test]
fn an_argument_larger_than_the_heap_costs_one_worker() {
    #[offload]
    fn measure(bytes: Vec<u8>) -> usize {
        bytes.len()
    }

    let case = async {
        let device = Device::open("process?workers=1&heap=2MiB").await?;
        fails(measure(vec![0; 8 << 20]).on(&device).await, Crashed, &["heap has no room"]);
        assert_eq!(measure(vec![0; 8]).on(&device).await?, 8);
        Ok(())
    };
    if let Some([_, err]) = alone(|it| it, case) {
        assert_eq!(err.matches("heap has no room").count(), 1, "{err}");
    }
}

#[test]
fn workers_start_eagerly_or_lazily_and_go_with_their_device() {
    alone(|it| it, async {
        let lazy = Device::open("process?workers=3&start=lazy").await?;
        assert_eq!(children(), []);
        assert_eq!([pid().on(&lazy).await?], *children());
        lazy.close().await?;
        assert_eq!(children(), []);

        let eager = Device::open("process?workers=3").await?;
        assert_eq!(children().len(), 3);
        let buffer = eager.upload([7]).await?;
        fails(abort().on(&eager).await, Crashed, &[]);
        eventually(|| children().len() == 3);
        let mapped = buffer.map().await?;
        eager.close().await?;
        assert_eq!((children(), mapped[0]), (vec![], 7));

        drop(Device::open("process").await?);
        eventually(|| children().is_empty());
        Ok(())
    });
}

#[test]
fn every_worker_starts_where_its_device_was_opened() {
    #[offload]
    fn read(name: &str) -> std::io::Result<String> {
        fs::read_to_string(name)
    }

    alone(|it| it, async {
        let root = tempfile::tempdir().unwrap();
        let enter_new = |name| {
            fs::create_dir(root.path().join("current")).unwrap();
            env::set_current_dir(root.path().join("current")).unwrap();
            fs::write("name", name).unwrap();
        };
        enter_new("first");
        let device = open("").await?;
        fs::rename("../current", "../old").unwrap();
        enter_new("second");
        for _ in 0..2 {
            assert_eq!(read("name").on(&device).await?.unwrap(), "first");
            fails(abort().on(&device).await, Crashed, &[]);
        }
        Ok(())
    });
}

#[test]
fn the_default_device_can_be_a_process() {
    alone(|it| it.env("OUTBOARD_DEVICE", "process?workers=1"), async {
        assert_eq!([pid().signal().await?], *children());
        Ok(())
    });
}

#[test]
fn no_descriptor_leaks_into_a_worker() {
    #[offload]
    fn descriptors() -> Vec<String> {
        let open = numbers_in("/proc/self/fd").into_iter();
        let targets = open.filter_map(|it| fs::read_link(format!("/proc/self/fd/{it}")).ok());
        targets.map(|it| it.to_str().unwrap().split(":[").next().unwrap().to_owned()).collect()
    }

    alone(|it| it, async {
        let _inheritable = rustix::io::dup(fs::File::open("/proc/self/status").unwrap()).unwrap();
        let seen = descriptors().on(open("").await?).await?;
        assert_eq!(seen, ["/dev/null", "/dev/null", "pipe", "anon_inode"], "the last is the bell");
        Ok(())
    });
}

#[test]
fn a_busy_worker_does_not_outlive_a_host_that_is_killed() -> Result<()> {
    let Some(mut host) = command_alone() else {
        let gate = env::var_os("GATE").unwrap().into();
        return futures::executor::block_on(async {
            wait_at(gate, &mut [0]).on(open("").await?).await
        });
    };
    let gate = Gate::new();
    let mut host = host.env("GATE", gate.path()).stdout(Stdio::null()).spawn().unwrap();
    let worker = gate.arrival();
    host.kill().and_then(|()| host.wait()).unwrap();
    // Reaping an orphan is for the system's first process, which a container may lack.
    eventually(|| status_of(worker).is_none_or(|(state, _)| state == 'Z'));
    Ok(())
}

#[tokio::test]
async fn what_a_worker_has_started_dies_with_it() -> Result<()> {
    #[offload]
    #[allow(clippy::zombie_processes, reason = "it is to be left running")]
    fn start_helper() -> u32 {
        let mut shell = Command::new("sh");
        let helper = shell.args(["-c", "echo; exec sleep 1000"]).stdout(Stdio::piped()).spawn();
        let mut helper = helper.unwrap();
        BufReader::new(helper.stdout.take().unwrap()).lines().next();
        helper.id()
    }

    let device = open("").await?;
    let helper = start_helper().on(&device).await?;
    fails(abort().on(&device).await, Crashed, &[]);
    eventually(|| status_of(helper).is_none_or(|(state, _)| state == 'Z'));
    Ok(())
}

#[tokio::test]
async fn a_workers_environment_and_name_do_not_make_a_worker() -> Result<()> {
    #[offload]
    fn identity() -> (String, Vec<(String, String)>) {
        (env::args().next().unwrap(), env::vars().collect())
    }

    let (name, environment) = identity().on(open("").await?).await?;
    assert!(environment.iter().all(|(name, value)| env::var(name).as_ref() == Ok(value)));
    let program = || {
        let mut program = Command::new(env::current_exe().unwrap());
        program.env_clear().envs(environment.clone()).arg("--list");
        program
    };
    let text = |bytes| String::from_utf8(bytes).unwrap();
    assert_mentions(text(program().output().unwrap().stdout), &["do_not_make_a_worker"]);

    let (_ours, socket) = UnixStream::pair().unwrap();
    for (stdin, why) in
        [(Stdio::null(), "not invited"), (OwnedFd::from(socket).into(), "cannot serve")]
    {
        let output = program().arg0(&name).stdin(stdin).output().unwrap();
        assert_eq!((output.status.code(), text(output.stdout)), (Some(126), String::new()));
        assert_mentions(text(output.stderr), &[why]);
    }
    Ok(())
}
