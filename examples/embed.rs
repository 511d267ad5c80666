//! Embeds fumehood in a Rust host: `cargo run --release --example embed`.

use std::time::Duration;

use fumehood::{Decider, Decision, Dispatcher, Error, Limits, Request, RunOptions, approve_with};

const REPLY: &str = r#"
Here is the total:

```python
import csv
total = sum(int(row["units"]) for row in csv.DictReader(open("orders.csv")))
print(total, "units")
open("total.txt", "w").write(str(total))
```
"#;

/// A real host would ask its user here, showing them `request.prompt()`.
fn only_short_blocks(request: &Request) -> Decision {
    let policy = Decider::policy("only_short_blocks");
    if request.block.code().lines().count() <= 20 {
        Decision::approve(policy)
    } else {
        Decision::deny(policy, "blocks are limited to 20 lines")
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut limits = Limits::default();
    limits.timeout = Duration::from_secs(10);
    let dispatcher = Dispatcher::builder(approve_with(only_short_blocks))
        .limits(limits)
        .build()?;

    let mut session = dispatcher.session();
    session
        .upload("orders.csv", "product,units\nbeaker,12\nflask,30\n")
        .await?;
    let options = RunOptions::new().source("assistant");
    let report = session.run_reply(REPLY, &options).await?;
    println!("For the model:\n{}", report.untrusted_output());

    let total = session.download("total.txt").await?;
    println!("total.txt holds {}", String::from_utf8_lossy(&total));
    println!("Recorded in {}", dispatcher.audit_log().display());
    session.close().await
}
