//! Images that were built elsewhere. These are assembled here, and so need no compiler.

use outboard::native::{Arguments, Kernel, Vxbin};
use outboard::profile::Register;
use outboard::{Buffer, Device, ErrorKind, Graph, Offload, Result};

use crate::support::is_64_bit;

cases!(
    images_with_one_link_address_take_turns,
    an_image_is_loaded_wherever_it_was_linked_unless_a_buffer_is_there,
    an_image_beyond_4_gib_needs_a_64_bit_device,
    writing_an_input_is_a_fault,
    writing_the_image_is_a_fault,
    writing_through_a_null_pointer_is_a_fault,
    an_exit_code_fails_the_launch,
    a_graph_replays_an_image,
    code_for_another_device_is_refused,
);

const DEFAULT_ADDRESS: u64 = 0x8000_0000;

/// Registers.
const ZERO: u32 = 0;
const ARGUMENT: u32 = 10;
const A: u32 = 11;
const B: u32 = 12;

fn immediate(opcode: u32, kind: u32, to: u32, from: u32, value: u32) -> u32 {
    value << 20 | from << 15 | kind << 12 | to << 7 | opcode
}

fn load(to: u32, base: u32, offset: u32) -> u32 {
    immediate(0x03, 2, to, base, offset)
}

fn store(from: u32, base: u32, offset: u32) -> u32 {
    immediate(0x23, 2, offset & 31, base, offset & !31 | from)
}

fn add_constant(to: u32, from: u32, value: u32) -> u32 {
    immediate(0x13, 0, to, from, value)
}

fn read_status(to: u32, register: u32) -> u32 {
    immediate(0x73, 2, to, ZERO, register)
}

/// Runs `body` on one thread of each core, and exits as Vortex's start-up code does.
fn image(address: u64, body: &[u32], exit_code: u32) -> Vxbin {
    let counters = [read_status(A, 0xcc2), immediate(0x13, 1, A, A, 8)];
    let instructions = [read_status(B, 0xb02), store(B, A, 0x90), store(ZERO, A, 0x94)];
    let (fence, end_warp) = (0x0ff0_000f, 0x0b);
    let exit = [add_constant(A, ZERO, exit_code), store(A, ZERO, 0x88), fence, end_warp];
    let code = [&[read_status(ARGUMENT, 0x340)], body, &counters, &instructions, &exit].concat();
    let header = [address, address + 4 * code.len() as u64];
    Vxbin::new([bytemuck::cast_slice::<_, u8>(&header), bytemuck::cast_slice(&code)].concat())
        .unwrap()
}

/// `*to = *from + value + constant`, given `{ u8; u32 value; u16; u64 from, to; }`.
fn addition(constant: u32) -> [u32; 7] {
    let add = immediate(0x33, 0, A, A, B);
    let (operands, to) =
        ([load(A, ARGUMENT, 16), load(A, A, 0), load(B, ARGUMENT, 4)], load(B, ARGUMENT, 24));
    [operands[0], operands[1], operands[2], add, add_constant(A, A, constant), to, store(A, B, 0)]
}

pub fn adder(constant: u32) -> Vxbin {
    image(DEFAULT_ADDRESS, &addition(constant), 0)
}

pub fn start_adder<'a>(
    image: &Vxbin,
    value: u32,
    from: &'a Buffer<u32>,
    to: &'a mut Buffer<u32>,
) -> Offload<'a, ()> {
    let arguments = Arguments::new().value(9u8).value(value).value(9u16).read(from).overwrite(to);
    // SAFETY: the images here take this struct, have no branch, and stray only where that faults.
    unsafe { arguments.start(image) }
}

async fn images_with_one_link_address_take_turns(device: Device) -> Result<()> {
    let (from, mut to) = (device.upload(vec![1]).await?, device.zeros(1).await?);
    for constant in [100, 200, 100] {
        start_adder(&adder(constant), 20, &from, &mut to).await?;
        assert_eq!(to.read().await?, [constant + 21]);
    }
    Ok(())
}

async fn an_image_is_loaded_wherever_it_was_linked_unless_a_buffer_is_there(
    device: Device,
) -> Result<()> {
    let (from, mut to) = (device.upload(vec![1]).await?, device.zeros(1).await?);
    let elsewhere = image(0x4000_0000, &addition(2), 0);
    start_adder(&elsewhere, 4, &from, &mut to).await?;
    assert_eq!(to.read().await?, [7]);
    let in_the_way = device.allocate::<u32>(4).at(0x4000_0000).await?;
    let error = start_adder(&elsewhere, 4, &from, &mut to).await.unwrap_err();
    assert!(error.to_string().contains("link address"), "{error}");
    assert_eq!(in_the_way.read().await?, [0; 4]);
    Ok(())
}

async fn an_image_beyond_4_gib_needs_a_64_bit_device(device: Device) -> Result<()> {
    let (from, mut to) = (device.upload(vec![1]).await?, device.zeros(1).await?);
    let outcome = start_adder(&image(0x1_8000_0000, &addition(2), 0), 4, &from, &mut to).await;
    if is_64_bit(&device) {
        outcome?;
        assert_eq!(to.read().await?, [7]);
        assert_eq!(device.register(Register::<u32>::named("entry_high")).await?, 1);
    } else {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::Unsupported && error.message().contains("is 32-bit"));
    }
    start_adder(&adder(1), 0, &from, &mut to).await
}

/// The `stray` store fails its launch and all later ones, and no other buffer is lost.
async fn faults(device: Device, stray: &[u32]) -> Result<()> {
    let (from, mut to) = (device.upload(vec![5]).await?, device.zeros(1).await?);
    let faulty = image(DEFAULT_ADDRESS, &[&addition(0), stray].concat(), 0);
    let error = start_adder(&faulty, 0, &from, &mut to).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Crashed, "{error}");
    assert_eq!(to.read().await.unwrap_err().kind(), ErrorKind::Poisoned);
    let mut kept = device.upload(vec![6]).await?;
    let error = start_adder(&adder(1), 0, &from, &mut kept).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    assert_eq!((from.read().await?, kept.read().await?), (vec![5], vec![6]));
    Ok(())
}

async fn writing_an_input_is_a_fault(device: Device) -> Result<()> {
    faults(device, &[load(A, ARGUMENT, 16), store(A, A, 0)]).await
}

async fn writing_the_image_is_a_fault(device: Device) -> Result<()> {
    let own_address = immediate(0x17, 0, A, 0, 0);
    faults(device, &[own_address, store(A, A, 0)]).await
}

async fn writing_through_a_null_pointer_is_a_fault(device: Device) -> Result<()> {
    faults(device, &[store(A, ZERO, 0)]).await
}

async fn an_exit_code_fails_the_launch(device: Device) -> Result<()> {
    let (from, mut to) = (device.upload(vec![1]).await?, device.zeros(1).await?);
    let failing = image(DEFAULT_ADDRESS, &addition(0), -3i32 as u32);
    let error = start_adder(&failing, 0, &from, &mut to).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Crashed && error.to_string().contains("-3"), "{error}");
    assert_eq!(to.read().await.unwrap_err().kind(), ErrorKind::Poisoned);
    Ok(())
}

async fn a_graph_replays_an_image(device: Device) -> Result<()> {
    let (mut a, mut b, mut graph) = (device.zeros(1).await?, device.zeros(1).await?, Graph::new());
    graph.add(start_adder(&adder(1), 0, &a, &mut b))?;
    graph.add(start_adder(&adder(10), 0, &b, &mut a))?;
    graph.replay(3).await?;
    assert_eq!(a.read().await?, [33]);
    Ok(())
}

async fn code_for_another_device_is_refused(device: Device) -> Result<()> {
    let kernel = Kernel::opencl("nothing", "kernel void nothing() {}");
    // SAFETY: it does nothing.
    let launch = unsafe { Arguments::new().launch(&kernel, [1], [1]) };
    assert_eq!(launch.on(&device).await.unwrap_err().kind(), ErrorKind::Unsupported);
    let emu = Device::open("emu").await?;
    let (from, mut to) = (emu.zeros(1).await?, emu.zeros(1).await?);
    let error = start_adder(&adder(0), 0, &from, &mut to).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn a_file_that_is_no_image_says_why() {
    let file = |start: u64, end: u64| [start.to_le_bytes(), end.to_le_bytes(), [0; 8]].concat();
    assert!(Vxbin::new(file(0x1_0000, 0x1_0008)).is_ok());
    for (bytes, why) in [
        (Vec::new(), "too short"),
        (b"\x7fELF".repeat(9), "ELF"),
        (b"#include <vx_spawn.h>\nint main() {}".to_vec(), "no range"),
        (file(0x2_8000_0000, 0x2_8000_1000), "no range"),
        (file(0x1_0000, 0x1_0004), "8 bytes follow"),
        (file(0x1_0004, 0x1_0010), "page"),
    ] {
        let error = Vxbin::new(bytes).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidArgument && error.message().contains(why),
            "{error}"
        );
    }
    assert_eq!(Vxbin::read("no-such.vxbin").unwrap_err().kind(), ErrorKind::Io);
}
