//! Libraries that were made without Outboard.

use outboard::module::Form;
use outboard::{Device, ErrorKind, Result};

use crate::common::{Workshop, assert_fails, assert_refused, load};

#[outboard::test(devices = "emu,process")]
async fn c_functions_take_packed_arguments(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let module = load(&device, workshop.build("libplain.so", &[])).await?;
    let names: Vec<_> = module.functions().iter().map(|it| (it.name(), it.form())).collect();
    assert_eq!(names, ["count", "fail_from", "scale", "write_to"].map(|name| (name, Form::C)));
    let metadata = module.metadata().iter().map(|(key, value)| (&key[..], &value[..]));
    assert_eq!(Vec::from_iter(metadata), [("steps", "3"), ("vendor", "acme")]);

    let from = Vec::from_iter((0..1000).map(f64::from));
    for blocks in [0, 1, 7] {
        let mut to = device.zeros::<f64>(from.len()).await?;
        let call = module.call_c("scale").value(1u8).value(0.5f64).value(3u16);
        // SAFETY: these are the members of `Scale`, and the blocks take different elements.
        unsafe { call.read(&from).write(&mut to).value(from.len()).launch(blocks) }.await?;
        let expected = from.iter().map(|x| if blocks == 0 { 0.0 } else { 3.0 - x / 2.0 });
        assert_eq!(to.read().await?, Vec::from_iter(expected));
    }

    for (first, blocks) in [(0usize, 1), (40, 100)] {
        let mut unused = device.zeros::<u8>(1).await?;
        // SAFETY: it reads the first member.
        let call =
            unsafe { module.call_c("fail_from").value(first).write(&mut unused).launch(blocks) };
        let error = call.await.unwrap_err();
        let facts = (error.kind(), error.message(), error.item());
        assert_eq!(facts, (ErrorKind::Failed, "returned -7", Some(first)));
        assert_fails(unused.read().await, ErrorKind::Poisoned, "fail_from");
    }
    assert_refused(module.call("scale").launch::<()>().await, "use `call_c`");
    // SAFETY: it is refused, though the library's own dependency has it.
    assert_refused(unsafe { module.call_c("abort").launch(1) }.await, "no function `abort`");
    module.unload().await
}

#[outboard::test(devices = "emu")]
async fn version_1_of_the_abi_is_as_it_was(device: Device) -> Result<()> {
    let workshop = Workshop::new();
    let module = load(&device, workshop.build("libhand.so", &["--cfg=by_hand"])).await?;
    assert_eq!(module.function("negate")?.to_string(), "task negate(x: i32) -> i32");
    assert_eq!(module.call("negate").value(5).launch::<i32>().await?, -5);
    let overflow = module.call("negate").value(i32::MIN).launch::<i32>().await;
    assert_fails(overflow, ErrorKind::Panicked, "panicked at negate.c:12: overflow");
    module.unload().await
}
