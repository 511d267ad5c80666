//! Gives blocks data through a host tool, and a helper that uses it: `cargo run --release --example host_tools`.

use fumehood::{ApproveAll, Block, Dispatcher, Error, Language, Tool};

#[derive(serde::Deserialize)]
struct Query {
    product: String,
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let stock = Tool::new("stock", |Query { product }| async move {
        match product.as_str() {
            "beaker" => Ok(12),
            "flask" => Ok(30),
            _ => Err(format!("there is no {product}")),
        }
    });
    let total =
        "from host_tools import stock\ndef total(*products): return sum(map(stock, products))";
    let dispatcher = Dispatcher::builder(ApproveAll)
        .tool(stock.parameters(["product"]).description("Units in stock."))
        .helper("store", total)
        .build()?;

    let mut session = dispatcher.session();
    let code = "import store\nprint(store.total('beaker', 'flask'))";
    print!(
        "{}",
        session
            .run(Block::new(Language::Python, code))
            .await?
            .output
    );
    session.close().await
}
