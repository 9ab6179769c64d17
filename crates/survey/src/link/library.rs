//! The library's in-memory client.

use std::time::Instant;

use anyhow::Result;
use serde_json::value::RawValue;
use tokio::runtime::{Builder, Runtime};
use toolweir::{Client, ClientCapabilities};

use super::{Link, Reply, Request};
use crate::site::{Site, Source};

pub struct Library {
    client: Client,
    runtime: Runtime,
}

pub(super) fn capabilities() -> ClientCapabilities {
    ClientCapabilities::FORMS | ClientCapabilities::TASKS
}

impl Library {
    pub fn new(site: &Site, source: Source) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let client = Client::new(&site.server(&[source], &runtime)?).declaring(capabilities());
        Ok(Self { client, runtime })
    }

    /// A link to the same server, for another thread.
    pub fn another(&self) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { client: self.client.clone(), runtime })
    }
}

impl Link for Library {
    fn ask(&mut self, Request { method, params }: &Request) -> Result<Reply> {
        let started = Instant::now();
        let result: Box<RawValue> = self.runtime.block_on(self.client.request(method, params))?;
        Ok(Reply { took: started.elapsed(), text: result.get().into() })
    }
}
