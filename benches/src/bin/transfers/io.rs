//! Files, readers and writers, beside tokio's own calls on a whole `Vec`.

use anyhow::{Result, ensure};
use outboard::Device;
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::compare;

pub async fn compare_all(device: &Device, bytes: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [input, output] = ["input", "output"].map(|name| folder.path().join(name));
    let data = Vec::from_iter((0..bytes).map(|at| (at % 251) as u8));
    fs::write(&input, &data).await?;
    let (buffer, mut ours) = (device.load::<u8>(&input).await?, device.zeros::<u8>(bytes).await?);
    let mut theirs = device.zeros::<u8>(bytes).await?;

    let load = async || device.load::<u8>(&input).await.map(drop).map_err(Into::into);
    let plain = async || device.upload(fs::read(&input).await?).await.map(drop).map_err(Into::into);
    compare("load", bytes, load, plain).await?;

    let save = async || Ok(buffer.save(&output).await?);
    let plain = async || Ok(fs::write(&output, buffer.read().await?).await?);
    compare("save", bytes, save, plain).await?;

    let receive = async || {
        device.receive::<u8>(File::open(&input).await?).await.map(drop).map_err(Into::into)
    };
    let plain = async || {
        let mut all = Vec::new();
        File::open(&input).await?.read_to_end(&mut all).await?;
        device.upload(all).await.map(drop).map_err(Into::into)
    };
    compare("receive, from a file", bytes, receive, plain).await?;

    let receive = async || device.receive::<u8>(&data[..]).await.map(drop).map_err(Into::into);
    let plain = async || {
        let mut all = Vec::new();
        (&data[..]).read_to_end(&mut all).await?;
        device.upload(all).await.map(drop).map_err(Into::into)
    };
    compare("receive, from memory", bytes, receive, plain).await?;

    let receive = async || Ok(ours.receive(&data[..]).await?);
    let plain = async || {
        let mut all = vec![0; bytes];
        (&data[..]).read_exact(&mut all).await?;
        Ok(theirs.write(all).await?)
    };
    compare("receive in place", bytes, receive, plain).await?;

    let [mut sent, mut plainly_sent] = [(); 2].map(|()| Vec::with_capacity(bytes));
    let send = async || {
        sent.clear();
        Ok(ours.send(&mut sent).await?)
    };
    let plain = async || {
        plainly_sent.clear();
        Ok(plainly_sent.write_all(&theirs.read().await?).await?)
    };
    compare("send, to memory", bytes, send, plain).await?;

    buffer.save(&output).await?;
    ensure!(
        sent == data && plainly_sent == data && fs::read(&output).await? == data,
        "bytes differ"
    );
    Ok(())
}
