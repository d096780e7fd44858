//! Buffers to and from readers, writers and files.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fs, io};

use futures::FutureExt;
use futures::executor::block_on;
use outboard::ErrorKind::{Busy, Forbidden, InvalidArgument, Io, OutOfMemory, Poisoned};
use outboard::bytemuck::{self, Pod};
use outboard::{Device, Error, Graph, Mirror, Partial, Result, Rights};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};

use crate::harness::{Fails, Opener, assert_clean, assert_invalid, assert_mentions, poison};

const MIB: usize = 1 << 20;

cases! {
    every_size_goes_out_and_comes_back,
    short_and_interrupted_reads_are_put_together,
    a_failed_reader_gives_back_all_that_it_gave,
    a_full_device_gives_back_all_that_was_read,
    receiving_in_place_takes_exactly_its_bytes,
    a_receive_that_stops_half_way_poisons_the_rest,
    a_failing_writer_says_how_far_it_got,
    bad_files_are_named_with_the_reason,
    a_failed_save_keeps_the_old_file,
    no_replay_comes_between_the_chunks,
}
cases! { once: the_futures_can_be_spawned, files_need_no_runtime }

fn pattern(bytes: usize) -> Vec<u8> {
    let mut pattern = Vec::from_iter(0..251).repeat(bytes / 251 + 1);
    pattern.truncate(bytes);
    pattern
}

/// Gives a few bytes at a time, between interruptions and waits, and then ends as told.
struct Trickle<'a> {
    bytes: &'a [u8],
    most: usize,
    end: Option<io::ErrorKind>,
    rng: fastrand::Rng,
}

fn trickle(bytes: &[u8], most: usize, end: Option<io::ErrorKind>) -> Trickle<'_> {
    Trickle { bytes, most, end, rng: fastrand::Rng::with_seed(7) }
}

impl AsyncRead for Trickle<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        target: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let most = self.most;
        let len = self.rng.usize(1..=most).min(target.remaining()).min(self.bytes.len());
        match self.rng.u8(..4) {
            _ if len == 0 => Poll::Ready(self.end.map_or(Ok(()), |kind| Err(kind.into()))),
            0 => Poll::Ready(Err(io::ErrorKind::Interrupted.into())),
            1 => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            _ => {
                target.put_slice(self.bytes.split_off(..len).unwrap());
                Poll::Ready(Ok(()))
            }
        }
    }
}

/// All the bytes that a failed `load` or `receive` gives back.
async fn salvage<T: Pod + Send + Sync>(error: &Error) -> Result<Vec<u8>> {
    let partial = error.take_input::<Partial<T>>().expect("the error has what was read");
    let mut bytes = Vec::new();
    for buffer in &partial.buffers {
        buffer.send(&mut bytes).await?;
    }
    bytes.truncate(partial.len * size_of::<T>());
    bytes.extend_from_slice(&partial.bytes);
    Ok(bytes)
}

async fn every_size_goes_out_and_comes_back(device: Device) -> Result<()> {
    // Chunks do not end between two of these unless they are made to.
    type Odd = [u8; 4095];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("elements");
    for len in [0, 1, 256, 257, 258, 514, 600] {
        let bytes = pattern(len * size_of::<Odd>());
        let received = device.receive::<Odd>(&bytes[..]).await?;
        received.save(&path).await?;
        assert!(fs::read(&path).unwrap() == bytes, "saving {len}");
        let (loaded, mut sent) = (device.load::<Odd>(&path).await?, Vec::new());
        loaded.send(&mut sent).await?;
        assert!(loaded.len() == len && sent == bytes, "loading {len}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    #[cfg(target_os = "linux")]
    special_files(&device, folder.path()).await?;
    Ok(())
}

/// Links, pipes, and files whose size is not what they hold.
#[cfg(target_os = "linux")]
async fn special_files(device: &Device, folder: &std::path::Path) -> Result<()> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::PermissionsExt;

    let arguments = device.load::<u8>("/proc/self/cmdline").await?;
    assert_eq!(arguments.read().await?, fs::read("/proc/self/cmdline").unwrap());

    let (link, file) = (folder.join("link"), folder.join("elements"));
    std::os::unix::fs::symlink("elements", &link).unwrap();
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    device.upload(b"new").await?.save(&link).await?;
    assert!(link.is_symlink() && fs::read(&file).unwrap() == b"new");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);

    let (bytes, (reader, writer)) = (pattern(2 * MIB + 4), io::pipe().unwrap());
    let [from, to] =
        [reader.as_raw_fd(), writer.as_raw_fd()].map(|fd| format!("/proc/self/fd/{fd}"));
    let buffer = device.upload(&bytes).await?;
    let save = buffer.save(to).map(move |outcome| (drop(writer), outcome).1);
    let (loaded, ()) = futures::try_join!(device.load::<u32>(from), save)?;
    assert!(loaded.into_bytes().await? == bytes);
    Ok(())
}

async fn short_and_interrupted_reads_are_put_together(device: Device) -> Result<()> {
    for (len, most) in [(80, 3), (MIB + 8, 99_999)] {
        let bytes = pattern(len);
        let buffer = device.receive::<u64>(trickle(&bytes, most, None)).await?;
        let (mut writer, mut reader) = tokio::io::duplex(most);
        let mut copy = device.zeros::<u64>(buffer.len()).await?;
        futures::try_join!(buffer.send(&mut writer), copy.receive(&mut reader))?;
        assert!(copy.into_bytes().await? == bytes);
    }
    Ok(())
}

async fn a_failed_reader_gives_back_all_that_it_gave(device: Device) -> Result<()> {
    for len in [3, 2 * MIB + 7] {
        let bytes = pattern(len);
        let reset = Some(io::ErrorKind::ConnectionReset);
        let error = device.receive::<u32>(trickle(&bytes, MIB, reset)).await.fails(Io);
        assert_eq!(error.io_error().map(io::Error::kind), Some(io::ErrorKind::ConnectionReset));
        assert!(salvage::<u32>(&error).await? == bytes);

        let error = device.receive::<u32>(&bytes[..]).await.fails(InvalidArgument);
        assert_mentions(&error, &[&format!("{len} bytes"), "`u32`", "3 left over"]);
        assert!(salvage::<u32>(&error).await? == bytes);
    }
    assert_invalid(device.receive::<()>(&[1][..]).await, &["`()` has no bytes"]);
    Ok(())
}

async fn a_full_device_gives_back_all_that_was_read(opener: Opener) -> Result<()> {
    let (device, bytes) = (opener.with("memory=2MiB").open().await?, pattern(9 * MIB));
    let mut unread = &bytes[..];
    let error = device.receive::<[u8; 4096]>(&mut unread).await.fails(OutOfMemory);
    assert!(unread.len() >= 5 * MIB, "it stopped reading");
    assert!([&salvage::<[u8; 4096]>(&error).await?, unread].concat() == bytes);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &bytes).unwrap();
    assert_mentions(device.load::<u8>(&file).await.fails(OutOfMemory), &["9437184", "2097152"]);
    fs::write(&file, &bytes[..2 * MIB]).unwrap();
    assert!(device.load::<u8>(&file).await?.into_bytes().await? == bytes[..2 * MIB]);
    assert_clean(&device).await;
    Ok(())
}

async fn receiving_in_place_takes_exactly_its_bytes(device: Device) -> Result<()> {
    let (mut buffer, mut input) = (device.zeros::<[u8; 2]>(3).await?, &[1, 2, 3, 4, 5, 6, 7][..]);
    buffer.slice_mut(1..).receive(&mut input).await?;
    buffer.slice_mut(3..).receive(&mut input).await?;
    assert_invalid(buffer.slice_mut(..4).receive(&mut input).await, &["0..4"]);
    buffer.slice_mut(..1).protect(Rights::Read)?;
    buffer.receive(&mut input).await.fails(Forbidden);
    assert_eq!(input, [5, 6, 7]);

    let error = buffer.slice_mut(1..).receive(&mut input).await.fails(Io);
    assert_mentions(&error, &["after 3 of 4 bytes"]);
    assert_eq!(error.io_error().map(io::Error::kind), Some(io::ErrorKind::UnexpectedEof));
    assert_eq!(salvage::<[u8; 2]>(&error).await?, [5, 6, 7]);
    assert_eq!(buffer.read().await?, [[0, 0], [1, 2], [3, 4]]);
    Ok(())
}

async fn a_receive_that_stops_half_way_poisons_the_rest(device: Device) -> Result<()> {
    let (mut buffer, bytes) = (device.zeros::<u32>(MIB).await?, pattern(2 * MIB + 5));
    let error = buffer.receive(&bytes[..]).await.fails(Io);
    let partial = error.take_input::<Partial<u32>>().unwrap();
    let front = buffer.slice(..partial.len).read().await?;
    assert!([bytemuck::cast_slice(&front), &partial.bytes[..]].concat() == bytes);
    buffer.slice(partial.len..=partial.len).read().await.fails(Poisoned);

    let mut mirror = Mirror::new(vec![0u32; MIB]);
    mirror.receive(&bytes[..]).await.fails(Io);
    mirror.slice(MIB - 1..).read().await.fails(Poisoned);
    let mut sent = Vec::new();
    mirror.slice(..MIB / 2).send(&mut sent).await?;
    assert!(sent == bytes[..2 * MIB]);

    buffer.fill(0).await?;
    let (mut writer, reader) = tokio::io::duplex(MIB / 4);
    tokio::select! {
        _ = buffer.receive(reader) => panic!("the input has not ended"),
        written = writer.write_all(&bytes) => written.unwrap(),
    }
    buffer.slice(MIB - 1..).read().await.fails(Poisoned);
    Ok(())
}

async fn a_failing_writer_says_how_far_it_got(device: Device) -> Result<()> {
    let (mut buffer, mut room) = (device.zeros::<u32>(MIB).await?, vec![1; MIB + 3]);
    let error = buffer.send(io::Cursor::new(&mut room[..])).await.fails(Io);
    assert_mentions(error, &["after 1048579 of 4194304 bytes"]);
    poison(buffer.slice_mut(MIB - 1..)).await;
    let mut sent = Vec::new();
    buffer.send(&mut sent).await.fails(Poisoned);
    assert_invalid(buffer.slice(..MIB + 1).send(&mut sent).await, &["does not fit"]);
    assert!(sent.is_empty());
    Ok(())
}

async fn bad_files_are_named_with_the_reason(device: Device) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("odd.bin");
    let missing = device.load::<u8>(&path).await.fails(Io);
    assert_eq!(missing.io_error().map(io::Error::kind), Some(io::ErrorKind::NotFound));
    assert_mentions(missing, &["odd.bin"]);
    device.load::<u8>(&folder).await.fails(Io);
    for len in [10, 2 * MIB + 2] {
        fs::write(&path, pattern(len)).unwrap();
        assert_invalid(device.load::<f64>(&path).await, &["odd.bin", &len.to_string(), "`f64`"]);
    }
    let buffer = device.zeros::<u8>(1).await?;
    assert_mentions(buffer.save(folder.path().join("no/such")).await.fails(Io), &["no/such"]);
    buffer.save(&folder).await.fails(Io);
    buffer.save("").await.fails(Io);
    Ok(())
}

async fn a_failed_save_keeps_the_old_file(opener: Opener) -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), opener.open().await?);
    let (path, mut buffer) = (folder.path().join("kept"), device.zeros::<u32>(4 * MIB).await?);
    fs::write(&path, "old").unwrap();
    poison(buffer.slice_mut(..1)).await;
    buffer.save(&path).await.fails(Poisoned);

    // The device is closed once the new file has been begun.
    let files = || fs::read_dir(&folder).unwrap().count();
    let view = buffer.slice(1..);
    let mut save = Box::pin(view.save(&path));
    while files() == 1 {
        assert!(futures::poll!(&mut save).is_pending());
        tokio::task::yield_now().await;
    }
    device.close().await?;
    save.await.fails(outboard::ErrorKind::Unavailable);
    assert_eq!((fs::read(&path).unwrap(), files()), (b"old".into(), 1));
    Ok(())
}

async fn the_futures_can_be_spawned() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spawned");
    let task = tokio::spawn(async move {
        let device = Device::open("emu").await?;
        let mut buffer = device.receive::<u8>(&[1, 2][..]).await?;
        buffer.slice_mut(1..).receive(tokio::io::repeat(7)).await?;
        buffer.save(&path).await?;
        let mut file = tokio::fs::File::options().append(true).open(&path).await.unwrap();
        device.allocate::<u8>(1).pinned().await?.send(&mut file).await?;
        device.load::<u8>(&path).await?.into_vec().await
    });
    assert_eq!(task.await.unwrap()?, [1, 7, 0]);
    Ok(())
}

async fn files_need_no_runtime() -> Result<()> {
    let (file, device) = (tempfile::NamedTempFile::new().unwrap(), Device::open("emu").await?);
    let round_trip = async move {
        device.upload([1.5f32]).await?.save(&file).await?;
        device.load::<f32>(&file).await?.into_vec().await
    };
    assert_eq!(std::thread::spawn(|| block_on(round_trip)).join().unwrap()?, [1.5]);
    Ok(())
}

async fn no_replay_comes_between_the_chunks(device: Device) -> Result<()> {
    let (bytes, folder) = (pattern(2 * MIB + 1), tempfile::tempdir().unwrap());
    let (mut buffer, mut graph) = (device.zeros::<u8>(bytes.len()).await?, Graph::new());
    graph.add(buffer.slice_mut(2 * MIB..).fill(0))?;
    let (path, mut sent) = (folder.path().join("checkpoint"), Vec::new());
    let (received, first) = futures::join!(buffer.receive(&bytes[..]), graph.replay(1));
    let (was_sent, second) = futures::join!(buffer.send(&mut sent), graph.replay(1));
    // This replay is accepted if the first poll has fetched every chunk.
    let (saved, _) = futures::join!(buffer.save(&path), graph.replay(1));
    received.and(was_sent).and(saved)?;
    for replayed in [first, second] {
        assert_mentions(replayed.fails(Busy), &["saved"]);
    }
    assert!(sent == bytes && fs::read(&path).unwrap() == bytes);
    graph.replay(1).await
}
