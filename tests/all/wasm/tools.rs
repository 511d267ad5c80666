//! The commands that a shell block finds, with the flags and sizes that an imitation would get wrong.

use super::bash_prints;

#[tokio::test]
async fn numbers_and_times_are_wider_than_a_pointer() {
    bash_prints(
        r#"
        seq 4294967295 4294967296
        expr 4294967296 '*' 4
        numfmt --from=iec 5G
        awk 'BEGIN { printf "%d %x\n", 2^40, 2^35 }'
        env printf '%d\n' 5000000000
        date -u -d @5000000000 +%F
        touch -d 2100-01-01 future && stat -c %Y future
        jq -n '4102444800 | todate'
        sqlite3 :memory: 'select 1 << 40'
        "#,
        r#"
        4294967295
        4294967296
        17179869184
        5368709120
        1099511627776 800000000
        5000000000
        2128-06-11
        4102444800
        "2100-01-01T00:00:00Z"
        1099511627776
        "#,
    )
    .await;
}

#[tokio::test]
async fn core_utilities_take_gnu_flags() {
    bash_prints(
        r"
        printf 'v1.10\nv1.9\n' | sort -V | paste -sd' '
        printf '1G\n2K\n' | sort -h | head -n -1
        echo a,b,c | cut -d, --complement -f2 --output-delimiter=:
        join -a1 -e- -o auto <(printf 'a 1\nb 2\n') <(echo 'b 3')
        TZ=Asia/Tokyo date -d '2024-03-01 00:00 UTC -1 day' '+%-d %b %H:%M %Z'
        seq 4 | split -l 3 --filter='wc -l'
        install -D -m 750 /dev/null a/b/c && stat -c %A a/b/c
        realpath --relative-to=a/b a
        df --output=target . | wc -l
        ",
        "
        v1.9 v1.10
        2K
        a:c
        a 1 -
        b 2 3
        29 Feb 09:00 JST
        3
        1
        -rwxr-x---
        ..
        2
        ",
    )
    .await;
}

#[tokio::test]
async fn sort_spills_to_temporary_files() {
    bash_prints(
        "seq 20000 | tac | sort -n -S 64K | cmp - <(seq 20000) && echo same",
        "same\n",
    )
    .await;
}

#[tokio::test]
async fn text_tools_know_extensions_and_utf8() {
    bash_prints(
        r#"
        echo 'id=42 id=7' | grep -oP 'id=\K\d+'
        echo KÖLN | grep -ic köln
        echo abab | egrep -c '(ab)\1'
        echo 'élan vital' | sed -E 's/\b(.)/\u\1/g'
        printf 'a\nb\n' | sed -z 's/\n/,/'
        echo 'echo run' | sed e
        echo 'né,"b,c"' | awk -v FPAT='[^,]+|"[^"]+"' '{ print length($1), gensub(/"/, "", "g", $2) }'
        awk 'BEGIN { "echo in" | getline word; print word | "tr a-z A-Z" }'
        "#,
        "
        42
        7
        1
        1
        Élan Vital
        a,b
        run
        2 b,c
        IN
        ",
    )
    .await;
}

#[tokio::test]
async fn find_and_xargs_start_programs() {
    bash_prints(
        r"
        mkdir -p d/e && echo 12 >'d/e/a b.txt' && touch -d 2001-01-01 d/old.txt
        find d -type f -newermt 2010-01-01 -printf '%P %s\n' -execdir cat {} \;
        find d -name '*.txt' -print0 | xargs -0 -P2 -n1 basename | sort
        echo x | xargs false || echo $?
        ",
        "
        e/a b.txt 3
        12
        a b.txt
        old.txt
        123
        ",
    )
    .await;
}

#[tokio::test]
async fn diff_makes_what_patch_applies() {
    bash_prints(
        r"
        seq 3 >old && seq 3 | sed s/2/two/ >new
        diff old new
        diff -u old new | patch old && cmp old new && echo same
        ",
        "
        2c2
        < 2
        ---
        > two
        patching file old
        same
        ",
    )
    .await;
}

#[tokio::test]
async fn data_tools_query_and_tabulate() {
    bash_prints(
        r#"
        echo '[{"n":"Ann Lee","v":2},{"n":"Bo","v":10}]' |
            jq -r '["n","v"], (.[] | [(.n | gsub("\\s"; "_")), .v]) | @csv' >t.csv
        sqlite3 -csv t.db '.import t.csv t' 'select n, v * 2 from t' | column -t -s,
        mkdir -p d/e && touch d/e/f && tree --noreport d
        file -b --mime-type t.db
        "#,
        "
        Ann_Lee  4
        Bo       20
        d
        └── e
            └── f
        application/vnd.sqlite3
        ",
    )
    .await;
}

#[tokio::test]
async fn archives_round_trip() {
    bash_prints(
        r"
        mkdir d && echo text >d/f
        for suffix in gz bz2 xz; do
            tar caf a.tar.$suffix --transform s/f/$suffix/ d
            tar xf a.tar.$suffix --strip-components=1
            cat $suffix
        done
        xz -t a.tar.xz && zip -qr a.zip d && unzip -p a.zip d/f
        python -m zipfile -t a.zip
        ",
        "
        text
        text
        text
        text
        Done testing
        ",
    )
    .await;
}

#[tokio::test]
async fn an_unknown_flag_is_an_error() {
    bash_prints(
        r"
        for tool in ls sort sed grep awk find xargs diff patch jq sqlite3 xz gzip zip tar tree column file; do
            $tool --no-such-flag &>/dev/null
            case $? in 0 | 12[6-9] | 13?) echo $tool: $? ;; esac
        done
        ls --no-such-flag 2>&1 | head -1
        unzip -Y a.zip &>/dev/null; echo $?
        ",
        "
        ls: unrecognized option '--no-such-flag'
        10
        ",
    )
    .await;
}

#[tokio::test]
async fn grep_reads_a_pipe_to_its_end_when_its_output_is_thrown_away() {
    bash_prints(
        "set -o pipefail; seq 99999 | grep 7 >/dev/null; echo $?",
        "0\n",
    )
    .await;
}

#[tokio::test]
async fn a_zone_with_no_rule_has_summer_time_only_in_summer() {
    bash_prints(
        "for TZ in EST5EDT AAA5BBB; do date -d 2024-01-15 +%z; date -d 2024-07-15 +%z; done | xargs",
        "-0500 -0400 -0500 -0400\n",
    )
    .await;
}

#[tokio::test]
async fn decimals_are_read_exactly_whatever_their_form() {
    let numbers = "0.1 -0.3 7. .5 123456789012345 0.000000000000001 9007199254740993 1.7976931348623157e308 2.5e-3 -0";
    let expected =
        format!("python3 -c 'for word in \"{numbers}\".split(): print(\"%.17g\" % float(word))'");
    let code = format!(
        "diff <({expected}) <(printf '%s\\n' {numbers} | awk '{{ printf \"%.17g\\n\", $1 }}') && awk 'BEGIN {{ print \"1.5.2\" + \"3x\" }}'"
    );
    bash_prints(&code, "4.5\n").await;
}

#[tokio::test]
async fn ties_round_as_on_x86() {
    bash_prints(
        "printf '%.2f ' 3.105 4.115 1.155; env printf '%.1f ' 0.15 0.45; numfmt --from=si 16.1K 8.3G | xargs",
        "3.11 4.11 1.15 0.2 0.4 16100 8300000000\n",
    )
    .await;
}

#[tokio::test]
async fn awk_edits_in_place() {
    bash_prints(
        "echo 'a straße' >f; chmod 640 f; awk -i inplace '{ print toupper($2) }' f; stat -c %a f; cat f; ls",
        "640\nSTRAßE\nf\n",
    )
    .await;
}
