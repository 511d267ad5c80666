//! A stateful session: variables last, a fork tries a step without harm, and rich results come back typed.

use fumehood::{ApproveAll, Block, Dispatcher, Error, Language, SessionOptions};

fn python(code: &str) -> Block {
    Block::new(Language::Python, code)
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    // The code below is our own. A model's needs a real approver.
    let dispatcher = Dispatcher::builder(ApproveAll).build()?;
    let mut session = dispatcher.session_with(SessionOptions::new().stateful(true))?;
    session
        .run(python("import statistics\nreadings = [5, 7, 114]"))
        .await?;

    for method in ["mean", "median"] {
        let mut trial = session.fork().await?;
        let step = format!("readings = statistics.{method}(readings)\nreadings");
        print!("{method}: {}", trial.run(python(&step)).await?.output);
        trial.close().await?;
    }
    print!(
        "original: {}",
        session.run(python("readings")).await?.output
    );

    let page = "display({'text/html': f'<b>{len(readings)} readings</b>'}, raw=True)";
    for artifact in session.run(python(page)).await?.artifacts {
        println!(
            "{}: {}",
            artifact.media_type,
            artifact.text().unwrap_or("an image")
        );
    }
    session.close().await
}
