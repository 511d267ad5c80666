//! git, make and rg.

use std::process::Command;

use super::{Sandbox, assert_prints, bash_prints};

const REPOSITORY: &str = "set -e
git config --global user.name Dev; git config --global user.email dev@example.invalid
git init -q -b main .; seq 9 > a; git add a; git commit -qm first
";

#[tokio::test]
async fn git_does_all_that_is_local() {
    let code = r#"
git switch -qc topic; sed -i s/1/one/ a; git commit -qam topic
git switch -q main; sed -i s/9/nine/ a; git commit -qam main
git switch -qc merged; git merge -q --no-edit topic >/dev/null; git log --format=%s -1
git switch -q topic; git rebase -q main; git log --format=%s | paste -s
GIT_SEQUENCE_EDITOR="sed -i 2s/pick/fixup/" git rebase -qi HEAD~2; git log --format=%s | paste -s
git blame -s a | head -1 | cut -d' ' -f2-
echo more >> a; git diff > /tmp/p; git stash -q; git status --short; git apply /tmp/p; git status --short
git checkout -q a; git stash pop -q; git diff --stat | tail -1
printf '#!/bin/sh\necho refused >&2; exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
git commit -qam no 2>&1 || rm .git/hooks/pre-commit
git gc -q; git clone -q . /tmp/near; git clone -q file:///workspace /tmp/far; git -C /tmp/far push -q origin HEAD:pushed
git branch --list pushed; git -C /tmp/near grep -n nine; git fsck --no-dangling
"#;
    let expected = "Merge branch 'topic' into merged\ntopic\tmain\tfirst\nmain\tfirst\n1) one\n M a\n \
                    1 file changed, 1 insertion(+)\nrefused\n  pushed\na:9:nine\n";
    bash_prints(&format!("{REPOSITORY}{code}"), expected).await;
}

#[tokio::test]
async fn the_hosts_git_and_the_sandboxs_share_a_repository() {
    let mut sandbox = Sandbox::new();
    assert_prints(&sandbox.bash(REPOSITORY).await, "");
    let work = sandbox.rig.path("work");
    let git = |words: &[&str]| {
        let who = [
            "-c",
            "user.name=Host",
            "-c",
            "user.email=host@example.invalid",
        ];
        let done = Command::new("git")
            .args(who)
            .args(words)
            .current_dir(&work)
            .output()
            .unwrap();
        assert!(done.status.success(), "{done:?}");
        String::from_utf8(done.stdout).unwrap()
    };
    assert_eq!(git(&["status", "--short"]) + &git(&["fsck"]), "");
    git(&["commit", "--allow-empty", "-m", "second"]);
    git(&["gc"]);
    assert_prints(
        &sandbox
            .bash("git status --short; git log --format=%an")
            .await,
        "Host\nDev\n",
    );
}

#[tokio::test]
async fn make_builds_what_is_out_of_date() {
    bash_prints(r#"
        printf 'all: a.out b.out\n\t@cat $^\n%%.out: %%.in\n\ttr a-z A-Z < $< > $@\nsub:\n\t@$(MAKE) -s -j2 all\nbad:\n\t@exit 3\n' > Makefile
        echo a > a.in; echo b > b.in
        make; sleep 0.02; echo c > b.in; make; rm *.out; make --no-print-directory sub; make bad 2>&1; echo $?
        "#, "
        tr a-z A-Z < a.in > a.out
        tr a-z A-Z < b.in > b.out
        A
        B
        tr a-z A-Z < b.in > b.out
        A
        C
        A
        C
        make: *** [Makefile:8: bad] Error 3
        2
        ").await;
}

/// The expected text is what ripgrep 13 prints with `--sort path`.
#[tokio::test]
async fn rg_has_ripgreps_ignore_rules_and_everyday_flags() {
    bash_prints(r#"
        mkdir -p .git src/gen build; printf 'build/\n*.log\n!keep.log\n' > .gitignore; echo /gen > src/.ignore
        for name in .hidden build/x a.log keep.log src/gen/g.py; do echo todo > $name; done
        printf 'one\nTODO: two\nthree\nfour\nfive todo_1\n' > src/a.py; printf 'todo\0' > blob
        rg -l todo; rg -l -uu todo | paste -s; rg --files -t py; rg --files -g '!*.py'
        rg -niC1 'todo\b' src; rg -o '\w+_\d' src/a.py; rg -cS todo src; echo a.b | rg -F .
        rg nothing; echo $?; rg --json x 2>/dev/null; echo $?
        "#, "
        keep.log
        src/a.py
        .hidden\ta.log\tbuild/x\tkeep.log\tsrc/a.py\tsrc/gen/g.py
        src/a.py
        blob
        keep.log
        src/a.py-1-one
        src/a.py:2:TODO: two
        src/a.py-3-three
        todo_1
        src/a.py:2
        a.b
        1
        2
        ").await;
}
