//! A stand-in for `libvortex.so`, built by itself with `rustc`. It has the real one's traps, and
//! also aborts wherever that one would hang or quietly go wrong.
//!
//! `MOCK_VORTEX` lists its quirks, and `MOCK_VORTEX_SHAPE` is its cores, warps and threads.

#![allow(clippy::missing_safety_doc, reason = "these are the functions of `vortex.h`")]

mod memory;
mod processor;

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, Once};

use memory::{LOCAL_BYTES, Memory};
use processor::Shape;

struct Device {
    memory: Memory,
    registers: [u32; 6],
    is_running: bool,
    has_faulted: bool,
}

/// A buffer's address and size.
type Buffer = *mut (u64, u64);

static DEVICE: Mutex<Option<Device>> = Mutex::new(None);

fn has(quirk: &str) -> bool {
    std::env::var("MOCK_VORTEX").is_ok_and(|quirks| quirks.split(',').any(|it| it == quirk))
}

fn shape() -> Shape {
    let text = std::env::var("MOCK_VORTEX_SHAPE").unwrap_or("1x4x4".into());
    let numbers = Vec::from_iter(text.split('x').map(|it| it.parse().unwrap()));
    let (bits, votes) = (if has("64-bit") { 64 } else { 32 }, !has("no-votes"));
    Shape { cores: numbers[0], warps: numbers[1], lanes: numbers[2], bits, votes }
}

fn alone() -> MutexGuard<'static, Option<Device>> {
    DEVICE.try_lock().expect("two threads are in the library")
}

fn idle<T>(work: impl FnOnce(&mut Device) -> T) -> T {
    let mut device = alone();
    let device = device.as_mut().expect("the device is not open");
    assert!(!device.is_running, "the device is used while it runs");
    work(device)
}

fn status(is_ok: bool) -> c_int {
    if is_ok { 0 } else { -1 }
}

#[unsafe(no_mangle)]
extern "C" fn vx_dev_open(handle: &mut usize) -> c_int {
    let (memory, registers) = (Memory::new(shape().bits), [0; 6]);
    let fresh = Device { memory, registers, is_running: false, has_faulted: false };
    assert!(alone().replace(fresh).is_none(), "two devices are open");
    *handle = 1;
    status(!has("no-device"))
}

#[unsafe(no_mangle)]
extern "C" fn vx_dev_caps(_: usize, which: u32, value: &mut u64) -> c_int {
    let Shape { cores, warps, lanes, bits, .. } = shape();
    let letters = if has("no-floats") { "IM" } else { "IMF" };
    let letters: u64 = letters.bytes().map(|letter| 1 << (letter - b'A')).sum();
    let extensions = if has("all-units") { 0b11_1111_0011 } else { 0b11_0011 };
    let width = if has("128-bit") { 3 } else { u64::from(bits / 32) };
    let (isa, memory) = (extensions << 32 | width << 30 | letters, idle(|it| it.memory.end()));
    let [lanes, warps, cores] = [lanes, warps, cores].map(u64::from);
    let known = [has("version-1").into(), lanes, warps, cores, 64, memory, LOCAL_BYTES, isa, 2];
    *value = *known.get(which as usize).expect("an unknown capability");
    0
}

#[unsafe(no_mangle)]
extern "C" fn vx_mem_reserve(
    _: usize,
    address: u64,
    bytes: u64,
    _: c_int,
    made: &mut Buffer,
) -> c_int {
    *made = Box::into_raw(Box::new((address, bytes)));
    status(idle(|device| device.memory.reserve(address, bytes)))
}

#[unsafe(no_mangle)]
extern "C" fn vx_mem_free(buffer: Box<(u64, u64)>) -> c_int {
    status(idle(|device| device.memory.free(buffer.0)))
}

#[unsafe(no_mangle)]
extern "C" fn vx_mem_access(buffer: &(u64, u64), offset: u64, bytes: u64, flags: c_int) -> c_int {
    let start = buffer.0 + offset;
    idle(|device| device.memory.protect(start..start + bytes, flags & 2 == 0));
    status(offset + bytes <= buffer.1)
}

/// As an FPGA's driver does, it copies only whole lines.
fn copy(buffer: &(u64, u64), offset: u64, bytes: u64, each: impl Fn(usize, &mut u8)) -> c_int {
    let start = buffer.0 + offset;
    let fits = offset + bytes <= buffer.1 && start % 64 == 0 && bytes % 64 == 0;
    idle(|device| {
        let all = (0..bytes).take_while(|_| fits);
        all.for_each(|at| each(at as usize, device.memory.byte(start + at)));
    });
    status(fits)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vx_copy_to_dev(
    to: &(u64, u64),
    from: *const u8,
    offset: u64,
    bytes: u64,
) -> c_int {
    // SAFETY: the caller has that many bytes.
    copy(to, offset, bytes, |at, byte| *byte = unsafe { *from.add(at) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vx_copy_from_dev(
    to: *mut u8,
    from: &(u64, u64),
    offset: u64,
    bytes: u64,
) -> c_int {
    // SAFETY: the caller has room for that many bytes.
    copy(from, offset, bytes, |at, byte| unsafe { *to.add(at) = *byte })
}

// SAFETY: that is its signature.
unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> c_int;
}

/// simx has some that it makes in its first run.
extern "C" fn destroy_static_data() {
    idle(|device| assert!(!device.has_faulted, "a device that has faulted is destroyed"));
}

#[unsafe(no_mangle)]
extern "C" fn vx_start(_: usize, image: &(u64, u64), argument: &(u64, u64)) -> c_int {
    static FIRST_RUN: Once = Once::new();
    FIRST_RUN.call_once(|| assert_eq!(atexit(destroy_static_data), 0));
    idle(|device| {
        assert!(!device.has_faulted, "the device is started again after a fault");
        let halves = [image.0, argument.0].map(|it| [it as u32, (it >> 32) as u32]);
        device.registers[1..5].copy_from_slice(halves.as_flattened());
        device.is_running = true;
    });
    0
}

/// It succeeds after a fault too.
#[unsafe(no_mangle)]
extern "C" fn vx_ready_wait(_: usize, _: u64) -> c_int {
    let mut device = alone();
    let Device { memory, registers, is_running, has_faulted } = device.as_mut().unwrap();
    // The run at opening has no argument.
    if has("wait-fails") && registers[3] != 0 {
        return -1;
    }
    let [entry, argument] =
        [1, 3].map(|at| u64::from(registers[at + 1]) << 32 | u64::from(registers[at]));
    *has_faulted = processor::run(shape(), memory, entry, argument).is_err();
    *is_running = false;
    0
}

#[unsafe(no_mangle)]
extern "C" fn vx_dcr_write(_: usize, address: u32, value: u32) -> c_int {
    assert!((1..5).contains(&address) || address == 5 && value < 3, "an unknown register or class");
    idle(|device| device.registers[address as usize] = value);
    0
}

/// Later releases put a tag before the result, here, and a class first in `vx_mpm_query`.
#[unsafe(no_mangle)]
unsafe extern "C" fn vx_dcr_read(_: usize, address: u32, ours: *mut u32, later: *mut u32) -> c_int {
    let value = idle(|device| device.registers[address as usize]);
    // SAFETY: the caller's result is where its release has it.
    unsafe { *(if has("later-dcr-read") { later } else { ours }) = value };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vx_mpm_query(
    _: usize,
    slot: u32,
    core: u32,
    ours: *mut u64,
    later: *mut u64,
) -> c_int {
    let address = u64::from(0x80 + 256 * core + 8 * (slot - 0xb00));
    let bytes = idle(|device| std::array::from_fn(|at| *device.memory.byte(address + at as u64)));
    // SAFETY: as above.
    unsafe { *(if has("later-mpm-query") { later } else { ours }) = u64::from_le_bytes(bytes) };
    0
}

/// Later releases take the local memory by value.
#[unsafe(no_mangle)]
unsafe extern "C" fn vx_check_occupancy(_: usize, _: u32, local: *mut u32) -> c_int {
    if !has("later-occupancy") {
        // SAFETY: as above.
        unsafe { *local = LOCAL_BYTES as u32 / shape().warps };
    }
    0
}

/// Outboard only looks for it, to date the release.
#[unsafe(no_mangle)]
pub extern "C" fn vx_copy_dev_to_dev() -> i32 {
    -1
}
