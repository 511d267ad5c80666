use super::{refusal, sandbox};
use crate::{support::assert_has, wasm::assert_prints};

const GEOMETRY: &str = r#"
import math

def area(
    radius: float,
) -> float:
    """
    Of a circle.
    """
    return math.pi * radius**2

def _private(): pass
"#;

#[tokio::test]
async fn a_helper_is_described_and_imported_however_python_starts() {
    let mut sandbox = sandbox(|it| it.helper("geometry", GEOMETRY));
    let description = sandbox.session.describe().await.unwrap();
    assert_has(
        &description,
        "def area( radius: float, ) -> float: Of a circle.",
    );
    assert!(!description.contains("_private"), "{description}");
    let code = r#"
        import subprocess, sys
        for options in [], ["-I"]:
            subprocess.run([sys.executable, *options, "-c", "import geometry; print(round(geometry.area(1), 2))"])
        "#;
    assert_prints(&sandbox.python(code).await, "3.14\n3.14\n");
}

#[tokio::test]
async fn a_broken_helper_fails_only_the_block_that_imports_it() {
    let mut sandbox = sandbox(|it| it.helper("broken", "x = 1\ndef f(:\n"));
    assert_prints(&sandbox.python("print(1)").await, "1\n");
    let outcome = sandbox.python("import broken").await;
    assert_has(&outcome.stderr, "broken.py\", line 2");
    assert_has(&outcome.stderr, "SyntaxError");
}

#[test]
fn a_bad_helper_is_refused_with_its_cause() {
    for name in ["../up", "", "a.b", "class", "1st", "é"] {
        assert_has(
            refusal(|it| it.helper(name, "")),
            "cannot name a helper module",
        );
    }
    assert_has(refusal(|it| it.helper("host_tools", "")), "uses itself");
    assert_has(refusal(|it| it.helper("a", "").helper("a", "")), "twice");
    assert_has(refusal(|it| it.helper("a", "\0")), "NUL");
    assert_has(refusal(|it| it.helper("a", "#".repeat(600_000))), "512 KiB");
}
