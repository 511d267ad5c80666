#!/usr/bin/env bash
# The Python files of the data pack's compiled packages.
# sources: wqy-microhei
# needs: data-pack-installer data-pack-parts
# guest: data 60
# shellcheck disable=SC2154 # The builder sets DEP_*.

cp -R "$DEP_data_pack_parts/site" .
find site \( -name '*.so' -o -name '*.a' -o -name '*.pyx' -o -name '*.pyi' \) -delete

# Chinese, Japanese and Korean text is drawn in this font, whichever fonts a chart asks for.
cp wqy-microhei/wqy-microhei.ttc site/matplotlib/mpl-data/fonts/ttf
cp wqy-microhei/LICENSE_Apache2.txt site/matplotlib/mpl-data/fonts/ttf/LICENSE_WQY
sed -i 's/^        return fpaths$/& + [self.findfont("WenQuanYi Micro Hei")] * (fontext == "ttf" and not directory)/' \
    site/matplotlib/font_manager.py
sed -i '/^ *_log.warning("Font %r does not have a glyph/i\
                if (font := get_font(findfont("WenQuanYi Micro Hei"))).get_char_index(uniindex):\
                    return font, uniindex, False' site/matplotlib/_mathtext.py
for file in site/matplotlib/{font_manager,_mathtext}.py; do
    grep -q WenQuanYi "$file"
done
echo 'backend: module://_fumehood_charts' >>site/matplotlib/mpl-data/matplotlibrc
# Its tests look for this.
mkdir site/matplotlib/tests/baseline_images
install-packages site
