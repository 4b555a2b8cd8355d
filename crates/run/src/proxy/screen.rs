//! Showing a program's output as it comes, with its secrets masked.

use std::{io, time::Duration};

use tokio::io::{AsyncWrite, AsyncWriteExt};

use sealrun_store::secrets::mask::Masker;

/// How long the possible start of a secret waits for its rest. A prompt that ends alike is shown after that.
const PATIENCE: Duration = Duration::from_millis(200);

pub struct Screen<'a, W> {
    to: W,
    masker: &'a Masker,
    /// The end of the output so far, if a secret could begin so.
    held: Vec<u8>,
}

impl<'a, W: AsyncWrite + Unpin> Screen<'a, W> {
    pub fn new(to: W, masker: &'a Masker) -> Self {
        Self { to, masker, held: Vec::new() }
    }

    pub async fn show(&mut self, more: &[u8]) -> io::Result<()> {
        self.held.extend_from_slice(more);
        self.masker.mask(&mut self.held);
        self.write(self.held.len() - self.masker.unfinished(&self.held)).await
    }

    /// Ends when bytes have been held back for long enough, and never if none are.
    pub fn due(&self) -> impl Future<Output = ()> + use<W> {
        let is_holding = !self.held.is_empty();
        async move { if is_holding { tokio::time::sleep(PATIENCE).await } else { std::future::pending().await } }
    }

    /// Shows what was held back.
    pub async fn release(&mut self) -> io::Result<()> {
        self.write(self.held.len()).await
    }

    async fn write(&mut self, length: usize) -> io::Result<()> {
        self.to.write_all(&self.held[..length]).await?;
        self.held.drain(..length);
        self.to.flush().await
    }
}
