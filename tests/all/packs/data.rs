//! numpy, pandas, matplotlib and the rest of the data pack, as blocks use them.

use std::time::Duration;

use fumehood::{Outcome, SessionOptions, Status};

use super::{limited, with_data};
use crate::{
    support::assert_has,
    wasm::{Sandbox, assert_prints},
};

async fn prints(code: &str, expected: &str) {
    let Some(mut sandbox) = with_data(SessionOptions::new()) else {
        return;
    };
    let outcome = sandbox.python(code).await;
    assert_prints(&outcome, expected);
    assert_eq!(outcome.stderr, "");
}

fn notebook() -> Option<Sandbox> {
    with_data(SessionOptions::new().stateful(true))
}

fn displayed(outcome: &Outcome) -> Vec<&str> {
    let artifacts = outcome.artifacts.iter();
    artifacts.map(|it| &*it.media_type).collect()
}

#[tokio::test]
async fn numpy_and_pandas_compute_as_on_linux() {
    let code = r"
        import io, numpy as np, pandas as pd
        print(np.arange(3).dtype, np.prod(np.arange(1, 21)), np.random.default_rng(7).integers(0, 100, 3))
        print(np.linalg.solve([[2, 1], [1, 3]], [3, 5]).round(6), (np.ones((70, 70)) @ np.ones((70, 70)))[3, 4])
        trips = pd.read_csv(io.StringIO('line,minutes\nA,10\nB,30\nA,14\n'))
        print(trips.groupby('line')['minutes'].mean().to_dict(), pd.Timestamp('2024-07-01', tz='Europe/Paris').isoformat())
        ";
    let expected = "
        int64 2432902008176640000 [94 62 68]
        [0.8 1.4] 70.0
        {'A': 12.0, 'B': 30.0} 2024-07-01T00:00:00+02:00
        ";
    prints(code, expected).await;
}

#[tokio::test]
async fn documents_and_images_are_written_and_read() {
    let code = r"
        import bs4, docx, jinja2, pandas as pd, pptx, pypdf, yaml
        from matplotlib.figure import Figure
        from PIL import Image
        for engine in ('openpyxl', 'xlsxwriter'):
            pd.DataFrame({'é': [1.5]}).to_excel('t.xlsx', index=False, engine=engine)
            print(pd.read_excel('t.xlsx').to_dict('list'))
        letter = docx.Document(); letter.add_paragraph('Dear you'); letter.save('l.docx')
        pptx.Presentation().save('p.pptx')
        print(docx.Document('l.docx').paragraphs[0].text, len(pptx.Presentation('p.pptx').slides))
        figure = Figure(); figure.text(0.5, 0.5, 'Totals'); figure.savefig('f.pdf'); figure.savefig('f.svg')
        print(pypdf.PdfReader('f.pdf').pages[0].extract_text(), bs4.BeautifulSoup(open('f.svg'), 'xml').svg['width'])
        for name in ('i.png', 'i.jpg', 'i.gif'):
            Image.new('RGB', (8, 8), 'white').save(name)
            print(Image.open(name).convert('L').getpixel((1, 1)), end=' ')
        print(yaml.load('a: [1]', yaml.CSafeLoader), jinja2.Template('{{ x|e }}').render(x='<'))
        ";
    let expected = "
        {'é': [1.5]}
        {'é': [1.5]}
        Dear you 0
        Totals 460.8pt
        255 255 255 {'a': [1]} &lt;
        ";
    prints(code, expected).await;
}

#[tokio::test]
async fn errors_in_compiled_code_become_exceptions() {
    // libjpeg uses longjmp, Kiwi throws, and the last is a getter with a parameter too few.
    let code = r"
        import io, kiwisolver, numpy as np
        from PIL import Image
        picture = io.BytesIO()
        Image.effect_noise((99, 99), 50).save(picture, 'jpeg')
        try: Image.open(io.BytesIO(picture.getvalue()[:900] + b'\xff\xc0\0\0' * 500)).load()
        except OSError as error: print(error)
        solver, x = kiwisolver.Solver(), kiwisolver.Variable()
        try: [solver.addConstraint(x == n) for n in (1, 2)]
        except kiwisolver.UnsatisfiableConstraint: print('unsatisfiable')
        print(np._core._multiarray_umath._array_converter(1.0).scalar_input)
        ";
    let expected = "broken data stream when reading image file\nunsatisfiable\n(True,)\n";
    prints(code, expected).await;
}

#[tokio::test]
async fn an_import_works_wherever_it_happens() {
    let Some(mut sandbox) = notebook() else {
        return;
    };
    let scripts = "
        echo 'import pandas; total = int(pandas.Series([1, 2]).sum())' >mine.py
        python3 -c 'import mine; print(mine.total)'
        PYTHONHASHSEED=1 python3 -c 'import mine; print(mine.total)'
        echo 'import mine; test_total = lambda: mine.total.bit_length() and None' >test_mine.py
        pytest -q | grep -o '1 passed'
        pip install -q numpy 'pandas>=2' && echo met
        ";
    assert_prints(&sandbox.bash(scripts).await, "3\n3\n1 passed\nmet\n");
    let forked = "
        import multiprocessing, sys
        def work(n):
            import numpy
            return int(numpy.arange(n).sum())
        with multiprocessing.Pool(2) as pool: print(pool.map(work, [3, 4]), 'numpy' in sys.modules)
        ";
    assert_prints(&sandbox.python(forked).await, "[3, 6] False\n");
    assert_prints(&sandbox.python("import mine; mine.total").await, "3\n");
    sandbox.session = sandbox.session.fork().await.unwrap();
    let copied = sandbox.python("mine.pandas.Series([4]).size").await;
    assert_prints(&copied, "1\n");
}

#[tokio::test]
async fn no_two_processes_share_random_numbers_or_settings() {
    let Some(mut sandbox) = with_data(SessionOptions::new()) else {
        return;
    };
    let draw = "import numpy, pandas; print(numpy.random.rand(), pandas.options.display.width)
pandas.options.display.width = 7";
    let (first, second) = (sandbox.python(draw).await, sandbox.python(draw).await);
    assert_ne!(first.stdout, second.stdout);
    assert!(second.stdout.ends_with(" 80\n"), "{}", second.output);
    let settings = "
        echo 'figure.dpi: 50' >matplotlibrc
        MPLBACKEND=svg python3 -c 'import matplotlib as it; print(it.rcParams[\"figure.dpi\"], it.get_backend())'
        ";
    assert_prints(&sandbox.bash(settings).await, "50.0 svg\n");
}

#[tokio::test]
async fn a_script_returns_what_it_shows_and_keeps_its_figures() {
    let Some(mut sandbox) = with_data(SessionOptions::new()) else {
        return;
    };
    let code = "
        import matplotlib.pyplot as plt
        plt.plot([1, 2]); plt.show()
        plt.figure(); plt.bar([1], [2]); plt.show()
        print(plt.get_fignums())
        ";
    let outcome = sandbox.python(code).await;
    assert_prints(&outcome, "[1, 2]\n");
    assert_eq!(displayed(&outcome), ["image/png"; 2]);
    assert_ne!(outcome.artifacts[0], outcome.artifacts[1]);
    for (ending, count) in [
        ("fig", 1),
        ("plt.gcf()", 1),
        ("plt.show(); fig", 1),
        ("ax", 0),
    ] {
        let code = format!("import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\n{ending}");
        let outcome = sandbox.python(&code).await;
        assert_prints(&outcome, "");
        assert_eq!(outcome.artifacts.len(), count, "{ending}");
    }
    let by_shell = "python3 -c 'import matplotlib.pyplot as p; p.plot([1]); p.show()'";
    assert_eq!(displayed(&sandbox.bash(by_shell).await), ["image/png"]);
}

#[tokio::test]
async fn g10_charts_are_bounded_and_recorded() {
    let Some(mut sandbox) = with_data(limited(|limits| limits.max_artifacts = 30_000)) else {
        return;
    };
    let code = "
        import matplotlib.pyplot as plt, numpy
        plt.plot([1]); plt.figure(); plt.imshow(numpy.random.rand(300, 300)); plt.show()
        ";
    let outcome = sandbox.python(code).await;
    assert_eq!(displayed(&outcome), ["image/png"]);
    assert_has(&outcome.output, "Some displayed results were left out");
    assert_has(
        std::fs::read_to_string(sandbox.rig.log()).unwrap(),
        "image/png",
    );
}

#[tokio::test]
async fn a_notebook_shows_each_figure_and_table_once() {
    let Some(mut sandbox) = notebook() else {
        return;
    };
    let start = "import matplotlib.pyplot as plt, pandas as pd";
    assert_prints(&sandbox.python(start).await, "");
    for ending in ["plt.show()", "plt.gcf()", "pass"] {
        let code = format!("plt.figure(figsize=(4, 3)); plt.plot([1, 2])\n{ending}");
        let outcome = sandbox.python(&code).await;
        assert_prints(&outcome, "<Figure size 400x300 with 1 Axes>\n");
        assert_eq!(displayed(&outcome), ["image/png"]);
        assert_prints(&sandbox.python("plt.get_fignums()").await, "[]\n");
    }
    let table = sandbox.python("pd.DataFrame({'a': [1]})").await;
    assert_prints(&table, "   a\n0  1\n");
    assert_has(table.artifacts[0].text().unwrap(), "<td>1</td>");
}

#[tokio::test]
async fn text_in_other_scripts_is_drawn() {
    // matplotlib complains on standard error of each character that it has to draw as a box.
    let code = r"
        import matplotlib.pyplot as plt, seaborn
        seaborn.set_theme()
        plt.bar(['Ελλάδα', 'Россия', '北京', 'ひらがな', '한국어'], range(5))
        plt.title('面积 ($m^2$)')
        for kind in ('png', 'svg', 'pdf'): plt.savefig('chart.' + kind)
        ";
    prints(code, "").await;
}

#[tokio::test]
async fn g10_compiled_libraries_keep_to_the_limits() {
    let Some(mut sandbox) = with_data(limited(|limits| limits.fuel = Some(1_000_000_000))) else {
        return;
    };
    let huge = sandbox.python("import numpy; numpy.ones(10**8)").await;
    assert_has(&huge.stderr, "Unable to allocate 763. MiB");
    let endless = "import numpy; a = numpy.ones((3000, 3000)); a @ a";
    assert_eq!(sandbox.python(endless).await.status, Status::OutOfFuel);
    let brief = limited(|limits| limits.timeout = Duration::from_millis(200));
    let stopped = with_data(brief).unwrap().python(endless).await;
    assert_eq!(stopped.status, Status::Timeout);
}

#[tokio::test]
async fn files_that_are_named_like_modules_do_not_break_an_import() {
    let Some(mut sandbox) = with_data(SessionOptions::new()) else {
        return;
    };
    let script = "
        mkdir numpy html; echo 'mine = 1' | tee csv.py >yaml.py; zip -q archive.zip csv.py
        use='import pandas, yaml, csv; print(pandas.Series([1, 2]).sum(), yaml.mine, csv.mine)'
        for path in '' archive.zip /usr/lib/python3.13/pack-packages; do PYTHONPATH=$path python3 -c \"$use\"; done
        echo 'mine = 2' >numpy/__init__.py
        python3 -c 'import numpy; print(numpy.mine)'
        ";
    assert_prints(&sandbox.bash(script).await, "3 1 1\n3 1 1\n3 1 1\n2\n");
}
