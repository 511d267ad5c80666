//! Virtual environments and the real pip, on local files.

use super::{Sandbox, assert_prints};
use crate::support::assert_has;

/// Makes the project `$1`, with the build backend `$2` from the package `$3`, and the dependencies `$4`.
const PROJECT: &str = r#"set -e
project() {
    mkdir -p $1/src/$1
    printf '"""A greeting."""\ndef main(): print("hello from %s")\n' $1 > $1/src/$1/__init__.py
    printf '[build-system]\nrequires = ["%s"]\nbuild-backend = "%s"\n' $3 $2 > $1/pyproject.toml
    printf '[project]\nname = "%s"\nversion = "1.0"\ndescription = ""\ndependencies = [%s]\nscripts = {%s = "%s:main"}\n' $1 "$4" $1 $1 >> $1/pyproject.toml
}
"#;

fn sandbox() -> Sandbox {
    Sandbox::with_limits(|it| it.timeout = crate::support::PATIENCE)
}

#[tokio::test]
async fn a_virtual_environment_takes_projects_and_wheels() {
    let code = r#"
project base flit_core.buildapi flit_core; project top hatchling.build hatchling '"base"'
project live setuptools.build_meta setuptools
python -m venv .venv; . .venv/bin/activate
pip wheel -q --no-deps -w wheels ./base ./top
pip install -q --find-links wheels top; top; base
pip uninstall -qy base; pip install -q ./wheels/base-1.0-*.whl
pip install -q -e live; sed -i s/hello/edited/ live/src/live/__init__.py; live
pip freeze --exclude-editable | cut -c1-4
pip install -q absent 2>&1 | grep -c 'No matching distribution'
deactivate; cd /; python -c 'import top' 2>/dev/null || echo apart
"#;
    let outcome = sandbox().bash(&format!("{PROJECT}{code}")).await;
    assert_prints(
        &outcome,
        "hello from top\nhello from base\nedited from live\nbase\ntop=\n1\napart\n",
    );
}

#[tokio::test]
async fn without_one_pip_installs_for_the_session() {
    let mut sandbox = sandbox();
    let outcome = sandbox
        .bash(&format!(
            "{PROJECT}project app flit_core.buildapi flit_core; pip install -q -e ./app; app"
        ))
        .await;
    assert_prints(&outcome, "hello from app\n");
    assert_prints(
        &sandbox.python("import app; app.main()").await,
        "hello from app\n",
    );
    assert_has(sandbox.bash("pip list").await.stdout, "app ");
    assert_has(
        Sandbox::new().python("import app").await.stderr,
        "ModuleNotFoundError",
    );
}
