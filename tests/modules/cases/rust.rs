//! A `cdylib`'s functions, as ordinary offloads.

use outboard::module::{Form, Library};
use outboard::{Device, Element, ErrorKind, Graph, Mirror, Result, Rows, RowsMut, offload};

use crate::common::{Workshop, assert_fails, assert_refused, load, sample, wait_until};

#[outboard::test(devices = "emu,process")]
async fn functions_and_metadata_are_listed(device: Device) -> Result<()> {
    let bytes = std::fs::read(sample()).unwrap();
    let module = load(&device, Library::from_bytes("sample", bytes)).await?;
    let names: Vec<_> = module.functions().iter().map(|it| it.name()).collect();
    assert_eq!((names.len(), &names[..3]), (17, &["abort", "checked_fill", "complain"][..]));
    assert_eq!(module.function("dot")?.form(), Form::Kernel);
    for signature in [
        "kernel saxpy(a: f32, x: &f32, y: &mut f32)",
        "kernel grey(levels: (bool, u32, u8), pixel: &[u8; 3], #[out] grey: &mut u8)",
        "parallel spell(prefix: String, #[row] row: &[u8], evens: &mut [u32]) -> Vec<String>",
        "task parse(text: &str, most: Option<u64>) -> Result<Vec<i64>, String>",
    ] {
        assert!(module.functions().iter().any(|it| it.to_string() == signature), "{signature}");
    }
    assert_eq!(module.metadata()["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(module.metadata()["purpose"], "tests = fun");
    assert_refused(module.function("saxby"), "no function `saxby`; it has abort, checked_fill");
    module.unload().await
}

#[outboard::test(devices = "emu,process,sim")]
async fn kernels_give_the_bits_that_they_give_when_linked(device: Device) -> Result<()> {
    let module = load(&device, sample()).await?;
    let x = device.upload(Vec::from_iter((0..100_003).map(|it| 1.0 / (it + 1) as f32))).await?;
    let mut y = device.upload(vec![0.5f32; x.len()]).await?;
    let scaled = module.call("saxpy").value(3.0f32).read(&x).write(&mut y).launch::<()>().signal();
    let dot: f32 = module.call("dot").read(&x).read(&y).launch().await?;
    scaled.await?;
    assert_eq!(y.slice(..2).read().await?, [3.5, 2.0]);
    assert_eq!(dot.to_bits(), sample_module::dot(&x, &y).await?.to_bits());

    let mut stored = device.zeros::<f32>(1).await?;
    module.call("dot").read(&x).read(&y).launch::<f32>().store(&mut stored).await?;
    assert_eq!(stored.read().await?, [dot]);
    assert_eq!(
        module.call("dot").read(x.slice(..0)).read(y.slice(..0)).launch::<f32>().await?,
        0.0
    );

    let (mut loaded, mut linked) = (vec![0u32; 60 * 20], vec![0u32; 60 * 20]);
    module.call("mandelbrot").write(&mut loaded).launch::<()>().grid([60, 20]).await?;
    sample_module::mandelbrot(&mut linked).grid([60, 20]).on(&device).await?;
    assert!(loaded == linked && loaded.contains(&256));
    module.unload().await
}

#[outboard::test(devices = "emu,process")]
async fn every_kind_of_parameter_crosses(device: Device) -> Result<()> {
    /// Laid out otherwise than the module's.
    #[derive(Clone, Copy, Element)]
    #[repr(C)]
    struct Levels(bool, u32, u8);

    let module = load(&device, sample()).await?;
    let (pixels, mut grey) = ([1u8, 2, 3, 30, 30, 30], [0u8; 2]);
    let call = module.call("grey").value(Levels(true, 2, 10)).read(pixels).write(&mut grey);
    call.launch::<()>().await?;
    assert_eq!(grey, [245, 195]);

    let mut bins = Mirror::from(vec![1u32; 256]);
    let bytes = Vec::from_iter((0..1 << 18).map(|it: u32| it as u8));
    module.call("histogram").read(bytes).write(&mut bins).launch::<()>().await?;
    assert_eq!(bins.read().await?, [1025; 256]);

    let mut to = [0u32; 8];
    let call = module.call("reverse_fours").read([1u32, 2, 3, 4, 5, 6, 7, 8]).write(&mut to);
    call.launch::<()>().grid(8).await?;
    assert_eq!(to, [4, 3, 2, 1, 8, 7, 6, 5]);

    let mut rows = [3, 1, 2, 9, -8, 7];
    module.call("sort_rows").write_rows(RowsMut::new(&mut rows, 3)).launch::<()>().await?;
    assert_eq!(rows, [1, 2, 3, -8, 7, 9]);

    let mut evens = [0u32];
    let call = module.call("spell").value("é").read_rows(Rows::new(&pixels, 3)).write(&mut evens);
    assert_eq!(call.launch::<Vec<String>>().await?, ["é[1, 2, 3]", "é[30, 30, 30]"]);
    assert_eq!(evens, [4]);

    let parse = |text, most: Option<usize>| {
        module.call("parse").read::<u8>(text).value(most).launch::<Result<Vec<i64>, String>>()
    };
    assert_eq!(parse("1,-2,x", Some(2)).await?, Ok(vec![1, -2]));
    assert_eq!(parse("1,-2,x", None).await?, Err("invalid digit found in string".to_owned()));
    module.unload().await
}

#[outboard::test(devices = "emu,process")]
async fn wrong_arguments_are_refused_and_change_nothing(device: Device) -> Result<()> {
    let module = load(&device, sample()).await?;
    let (x, mut y) = (vec![1.0f32; 4], device.upload(vec![2.0f32; 4]).await?);
    let (saxpy, scaled) = (|| module.call("saxpy"), || module.call("saxpy").value(1.0f32));
    macro_rules! refused {
        ($($call:expr => $words:literal,)*) => {$(assert_refused($call.launch::<()>().await, $words);)*};
    }
    refused! {
        saxpy().value(1.0).read(&x).write(&mut y) => "takes `a: f32`, and was given a value of `f64`",
        saxpy().read(&x).read(&x).write(&mut y) => "takes `a: f32`, and was given elements of `f32`",
        scaled().value(1.0f32).write(&mut y) => "it is `kernel saxpy(a: f32, x: &f32, y: &mut f32)`",
        scaled().read([1u32; 4]).write(&mut y) => "was given elements of `u32` to read",
        scaled().read([[1.0f32; 2]; 2]).write(&mut y) => "was given elements of `[f32; 2]`",
        scaled().read(&x).read(&y) => "takes `y: &mut f32`, and was given elements of `f32` to read",
        scaled().write(&mut [0.0f32; 4]).write(&mut y) => "takes `x: &f32`",
        scaled().read_rows(Rows::new(&x, 1)).write(&mut y) => "was given rows of `f32`",
        scaled().read(&x[1..]).write(&mut y) => "`x` has 3 items, but `y` has 4",
        scaled().read(&x) => "takes 3 arguments, and was given 2",
        scaled().read(&x).write(&mut y).read(&x) => "takes 3 arguments, and was given 4",
        module.call("dot").read(&x).read(&x) => "yields `f32`, not `()`",
        module.call("grey").value((true, 1u32, 1u8)).read([0u8; 4]).write(&mut [0u8]) => "whole chunks of 3",
        module.call("saxby").write(&mut y) => "has no function `saxby`",
    }
    let parse = module.call("parse").read(b"1\xff").value(None::<usize>);
    assert_refused(parse.launch::<Result<Vec<i64>, String>>().await, "`text` is not text");
    // SAFETY: it is refused.
    assert_refused(unsafe { module.call_c("saxpy").launch(1) }.await, "use `call`");
    let elsewhere = Device::open("emu").await?;
    let call = module.call("process_id").launch::<u32>().on(&elsewhere);
    assert_refused(call.await, "another device");
    assert_eq!(y.read().await?, [2.0; 4]);

    assert_refused(saxpy().write(&mut y).launch::<()>().signal().await, "takes `a: f32`");
    assert_fails(y.read().await, ErrorKind::Poisoned, "saxpy");
    module.unload().await
}

#[outboard::test(devices = "emu,process")]
async fn failures_come_back_and_poison(device: Device) -> Result<()> {
    let module = load(&device, sample()).await?;
    let mut indexes = vec![0u32; 50_000];
    (indexes[777], indexes[40_000]) = (5, 6);
    let mut found = device.zeros::<u32>(indexes.len()).await?;
    let call = module.call("gather").read(indexes).read([1u32]).write(&mut found);
    let error = call.launch::<()>().await.unwrap_err();
    let facts = (error.kind(), error.name(), error.item());
    assert_eq!(facts, (ErrorKind::Panicked, Some("gather"), Some(777)));
    assert!(error.source_line().unwrap().0.ends_with("lib.rs"), "{error}");
    assert_eq!(error.call_site().unwrap().file(), file!());
    assert_fails(found.read().await, ErrorKind::Poisoned, "the index is 5");

    let error = module.call("complain").value(vec!["no", "good"]).launch::<()>().await.unwrap_err();
    assert_eq!((error.kind(), error.message()), (ErrorKind::Panicked, "no good"));
    assert!(error.source_line().is_some());

    found.clear_poison();
    let call = module.call("checked_fill").value(0u32).write(&mut found);
    assert_eq!(call.launch::<Result<(), String>>().await?, Err("zero".to_owned()));
    assert_fails(found.read().await, ErrorKind::Poisoned, "returned an error: zero");
    module.unload().await
}

#[outboard::test(devices = "emu,process")]
async fn a_task_learns_that_it_is_cancelled(device: Device) -> Result<()> {
    let (module, workshop) = (load(&device, sample()).await?, Workshop::new());
    let (running, mut written) = (workshop.path("running"), device.zeros::<u32>(1).await?);
    let call = module.call("wait_for_cancellation").value(running.to_str().unwrap());
    let signal = call.write(&mut written).launch::<()>().signal();
    wait_until(|| running.exists());
    signal.cancel();
    assert_eq!(signal.await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(written.read().await.unwrap_err().kind(), ErrorKind::Poisoned);
    module.unload().await
}

#[outboard::test(devices = "emu,process")]
async fn calls_join_streams_graphs_and_residents(device: Device) -> Result<()> {
    #[offload]
    fn total(numbers: &Result<Vec<i64>, String>) -> i64 {
        numbers.iter().flatten().sum()
    }

    let (module, stream) = (load(&device, sample()).await?, device.stream());
    let parse = module.call("parse").read("1,2").value(None::<usize>);
    let numbers = parse.launch::<Result<Vec<i64>, String>>().on(&stream).keep().await?;
    assert_eq!(total(&numbers).await?, 3);

    let (x, mut y) = (device.upload(vec![1.0f32; 9]).await?, device.zeros::<f32>(9).await?);
    let mut graph = Graph::new();
    graph.add(module.call("saxpy").value(2.0f32).read(&x).write(&mut y).launch::<()>())?;
    graph.replay(5).await?;
    assert_eq!(y.read().await?, [10.0; 9]);
    module.unload().await?;
    assert_fails(graph.replay(1).await, ErrorKind::Unavailable, "has been unloaded");
    Ok(())
}
