//! The README's example: `cargo run --release --example quickstart`.

use fumehood::{Block, Dispatcher, Language, TerminalApprover};

#[tokio::main]
async fn main() -> Result<(), fumehood::Error> {
    let dispatcher = Dispatcher::builder(TerminalApprover).build()?;
    let mut session = dispatcher.session();
    let block = Block::new(Language::Python, "print(6 * 7)");
    print!("{}", session.run(block).await?.output);
    session.close().await
}
