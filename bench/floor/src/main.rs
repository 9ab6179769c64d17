//! Fixed replies to the benchmark's requests: the cost of the transport alone.

mod http;
mod replies;
mod stdio;

use std::error::Error;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.as_slice() {
        [] => Ok(stdio::serve()?),
        [flag, address] if flag == "--http" => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
            Ok(runtime.block_on(http::serve(address))?)
        }
        _ => Err("usage: bench-floor [--http ADDR]".into()),
    }
}
