#!/bin/sh
# Runs check, extract, evaluate and reproduce on each dataset, and lists the outputs' checksums in OUT/SHA256SUMS.
# MORF names the binary. Each of FLAGS goes to every command that takes it, and REPRODUCE_FLAGS to reproduce alone.
# shellcheck disable=SC2046,SC2086
set -euf
[ $# -ge 2 ] || { echo "usage: $0 OUT DATASET..." >&2; exit 2; }
morf=${MORF:-morf}
out=$1
shift

takes() {
    "$morf" "$1" --help | grep -Eq -- "^ +(-., )?$2(,| |\$)"
}

# The words of FLAGS for one command. Features need no coding sheet.
flags() {
    taken=yes
    for word in ${FLAGS:-}; do
        case $1:$word in
            evaluate:--annotations*) taken= ;;
            *:--*) taken=yes && takes "$1" "${word%%=*}" || ! takes reproduce "${word%%=*}" || taken= ;;
            *:-[a-z]*) taken=yes ;;
        esac
        [ -z "$taken" ] || printf '%s\n' "$word"
    done
}

mkdir -p "$out"
"$morf" --version >"$out/version.txt"
number=0
for dataset in "$@"; do
    number=$((number + 1))
    to=$out/$number-$(basename "$dataset")
    mkdir -p "$to"
    "$morf" check "$dataset" $(flags check) --json >"$to/check.json" || flags extract | grep -qx -- --skip-bad
    "$morf" extract "$dataset" $(flags extract) -o "$to/features.csv"
    "$morf" evaluate --loso "$to/features.csv" $(flags evaluate) --json --predictions "$to/predictions.csv" >"$to/scores.json"
    "$morf" reproduce "$dataset" ${FLAGS:-} ${REPRODUCE_FLAGS:-} -o "$to/paper"
done

if command -v sha256sum >/dev/null; then checksum=sha256sum; else checksum="shasum -a 256"; fi
cd "$out"
# The journal's lines are in the order in which threads finished.
find . -type f ! -name SHA256SUMS ! -name progress.jsonl -exec $checksum {} + | LC_ALL=C sort -k 2 >SHA256SUMS
