//! From a device to a writer.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;

use bytemuck::Pod;
use tokio::io::AsyncWrite;

use super::chunk_len;
use crate::buffer::{CallSite, Span, map, read};
use crate::schedule::{Lease, Use, yield_now};
use crate::{Error, Offload, Result, Signal};

/// A range's chunks in order. Each is fetched while the one before is used.
pub(super) struct Chunks<'a, T, C> {
    rest: Span<'a, T>,
    fetch: fn(Span<'a, T>) -> Offload<'a, C>,
    ahead: Option<Signal<C>>,
    site: CallSite,
    _lease: Option<Lease>,
}

impl<'a, T: Pod + Send + Sync, C> Chunks<'a, T, C> {
    /// The first chunk, and the rest. If any of them could not be read, this fails already.
    pub async fn begin(
        all: Span<'a, T>,
        fetch: fn(Span<'a, T>) -> Offload<'a, C>,
        site: CallSite,
    ) -> Result<(C, Self)> {
        let _lease = all.lease_if_contested(Use::Read)?;
        let mut chunks = Self { rest: all.clone(), fetch, ahead: None, site, _lease };
        if all.len > chunk_len::<T>() {
            read::wait_until_readable(all).called_at(site).await?;
        }
        let first = chunks.fetch().await?;
        chunks.fetch_ahead().await?;
        Ok((first, chunks))
    }

    pub async fn next(&mut self) -> Result<Option<C>> {
        let Some(ahead) = self.ahead.take() else { return Ok(None) };
        let chunk = ahead.await?;
        self.fetch_ahead().await.map(|()| Some(chunk))
    }

    fn fetch(&mut self) -> Offload<'a, C> {
        let (all, len) = (self.rest.clone(), self.rest.len.min(chunk_len::<T>()));
        self.rest = all.clone().slice(len..);
        (self.fetch)(all.slice(..len)).called_at(self.site)
    }

    async fn fetch_ahead(&mut self) -> Result<()> {
        if self.rest.len > 0 {
            self.ahead = Some(self.fetch().submit().await?);
        }
        Ok(())
    }
}

pub(in crate::buffer) async fn send<T: Pod + Send + Sync>(
    source: Span<'_, T>,
    mut writer: impl AsyncWrite + Unpin,
    site: CallSite,
) -> Result<()> {
    let (all, mut sent) = (source.bytes().len(), 0);
    let failed =
        |sent, error| Error::io(format!("the output failed after {sent} of {all} bytes"), error);
    let (mut chunk, mut chunks) = Chunks::begin(source, map::map, site).await?;
    while sent < all {
        let mut bytes: &[u8] = bytemuck::cast_slice(&chunk);
        while !bytes.is_empty() {
            match poll_fn(|cx| Pin::new(&mut writer).poll_write(cx, bytes)).await {
                Ok(0) => return Err(failed(sent, io::ErrorKind::WriteZero.into())),
                Ok(taken) => (bytes, sent) = (&bytes[taken..], sent + taken),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => yield_now().await,
                Err(error) => return Err(failed(sent, error)),
            }
        }
        if let Some(next) = chunks.next().await? {
            chunk = next;
            // A writer that is always ready must not hold the executor (rule 3).
            yield_now().await;
        }
    }
    poll_fn(|cx| Pin::new(&mut writer).poll_flush(cx)).await.map_err(|error| failed(sent, error))
}
