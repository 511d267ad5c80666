//! Where packs are looked for, and what each would bring.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use parking_lot::Mutex;

/// Each pack, with the modules that users ask for by name.
const MODULES: [(&str, &str); 2] = [
    (
        "data",
        "numpy pandas matplotlib mpl_toolkits PIL lxml yaml seaborn openpyxl xlsxwriter docx pptx pypdf bs4 jinja2 \
     requests tabulate tqdm sympy networkx pytz dateutil pytest",
    ),
    ("science", "scipy sklearn statsmodels joblib"),
];

/// The directories of the packs that were installed as wheels.
static OF_WHEELS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub fn add_wheel(directory: PathBuf) {
    OF_WHEELS.lock().push(directory);
}

pub fn of_wheels() -> Vec<PathBuf> {
    OF_WHEELS.lock().clone()
}

/// What `FUMEHOOD_PACKS` lists, if it is set.
pub fn of_variable() -> Option<Vec<PathBuf>> {
    let listed = std::env::var_os("FUMEHOOD_PACKS")?;
    let directories = std::env::split_paths(&listed);
    Some(directories.filter(|it| it != "").collect())
}

/// Where `scripts/packs` installs.
pub fn of_user() -> Option<PathBuf> {
    let directories = etcetera::choose_base_strategy().ok()?;
    Some(directories.data_dir().join("fumehood/packs"))
}

/// The pack that has a top-level module.
pub fn with_module(name: &str) -> Option<&'static str> {
    let has = |modules: &str| modules.split(' ').any(|it| it == name);
    MODULES.iter().find(|it| has(it.1)).map(|it| it.0)
}
