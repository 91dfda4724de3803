#!/bin/sh
# Scores every preset on a download of PEDFE, leaving one person out, and sets them beside its human raters.
# MORF names the binary, and PRESETS the presets; smic-hs is the paper's plain MORF, which is the default.
set -eu
[ $# -eq 2 ] || { echo "usage: $0 PEDFE OUT" >&2; exit 2; }
morf=${MORF:-morf}
data=$1
out=$2

for preset in ${PRESETS:-combined refined units smic-hs casme2 lbp-top bi-woof bi-woof-phase}; do
    "$morf" extract "$data" --config "$preset" --skip-bad -o "$out/$preset.csv"
    "$morf" evaluate --loso "$out/$preset.csv" --config "$preset" --skip-bad >"$out/$preset.txt"
    printf '\n%s: ' "$preset"
    grep -E '^[0-9]+ clips of|^(accuracy|macro F1) ' "$out/$preset.txt"
done

# The makers' table has each clip's name in its third column, and the share of raters who were right in its sixth.
ratings=$(find -L "$data" -name 'Supplemental_Material_T1.csv' | head -n 1)
if [ -n "$ratings" ]; then
    find -L "$data" -name '*.avi' | sed 's|.*/||; s|\.avi$||' | awk -F, '
        NR == FNR { present[$0]; next }
        $3 in present { sum += $6; count++ }
        END { if (count) printf "\nHuman raters have an accuracy of %.3f on %d of these clips.\n", sum / count / 100, count }
    ' - "$ratings"
fi
