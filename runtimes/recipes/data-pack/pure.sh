#!/usr/bin/env bash
# The data pack's pure Python packages.
# sources: beautifulsoup4 certifi charset-normalizer cycler et-xmlfile fonttools idna iniconfig jinja2 mpmath networkx openpyxl packaging pluggy pygments pyparsing pypdf pytest python-dateutil python-docx python-pptx python-tzdata pytz requests seaborn soupsieve sympy tabulate tqdm typing-extensions urllib3 xlsxwriter
# needs: data-pack-installer
# guest: data 60

mkdir tmp/site
for wheel in *; do
    [ "$wheel" = tmp ] || cp -R "$wheel"/* tmp/site
done
rm -r tmp/site/*.data
find tmp/site/{sympy,networkx,mpmath} -name tests -prune -exec rm -r {} +
install-packages tmp/site

mkdir -p "$OUT/root/usr/bin"
printf '#!/usr/bin/python3\nimport sys\nfrom pytest import console_main\nsys.exit(console_main())\n' >"$OUT/root/usr/bin/pytest"
chmod +x "$OUT/root/usr/bin/pytest"
