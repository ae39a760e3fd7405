#!/usr/bin/env bash
# Tidies the given module directories (default: all) and adds them to go.work.
# With -diff first, it changes nothing, and fails if a module is not tidy.
#
# Each sibling that a module needs is required with a relative replace, so that the module also builds
# with GOWORK=off before any tag exists. "go install" refuses replaces, so a command under cmd/ has none:
# go.work holds them, and the command is tidied on a copy of its go.mod.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=github.com/jobmill/jobmill
first_version=v0.1.0

check=
if [ "${1:-}" = -diff ]; then
	check=yes
	shift
fi
siblings=(modules/*/go.mod)
siblings=("${siblings[@]%/go.mod}")
commands=(cmd/*/go.mod)
[ $# -gt 0 ] || set -- "${siblings[@]}" "${commands[@]%/go.mod}" jobs testing
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# version_of prints a sibling's latest release.
version_of() {
	local tag
	tag=$(git tag --list "$1/v*" --sort=-version:refname 2>/dev/null | head -n 1) || true
	tag=${tag##*/}
	echo "${tag:-$first_version}"
}

# tidy leaves the tidy go.mod and go.sum of a module in $scratch.
tidy() (
	cd "$1"
	export GOWORK=off
	local copy=$scratch/go.mod edits=() sibling path
	rm -f "$scratch"/go.*
	cp go.mod "$scratch"
	[ ! -f go.sum ] || cp go.sum "$scratch"
	for sibling in "${siblings[@]}"; do
		case $1 in
		"$sibling") continue ;;
		modules/*) path=../${sibling#modules/} ;;
		cmd/*) path=../../$sibling ;;
		*) path=../$sibling ;;
		esac
		edits+=("-replace=$prefix/$sibling=$path")
	done
	go mod edit -fmt "${edits[@]}" "$copy"
	go mod tidy -modfile="$copy"
	edits=()
	for sibling in "${siblings[@]}"; do
		if grep -qF "$prefix/$sibling v0.0.0-" "$copy"; then
			edits+=("-require=$prefix/$sibling@$(version_of "$sibling")")
		fi
		if [[ $1 = cmd/* ]] || ! grep -qF "$prefix/$sibling v" "$copy"; then
			edits+=("-dropreplace=$prefix/$sibling")
		fi
	done
	go mod edit -fmt "${edits[@]}" "$copy"
)

# cover_commands gives a go.work one replace for each sibling that a command requires.
cover_commands() {
	local edits=() path version
	while read -r path version; do
		edits+=("-dropreplace=$path@$version")
	done < <(grep -oE "$prefix/modules/[^ ]+ v[^ ]+" "$1")
	go work edit -fmt ${edits[@]+"${edits[@]}"} "$1"
	echo "replace (" >>"$1"
	grep -hoE "$prefix/modules/[^ ]+ v[^ ]+" "${commands[@]}" | sort -u | sed -E "s|$prefix/([^ ]+) .*|& => ./\1|" >>"$1"
	echo ")" >>"$1"
	go work edit -fmt "$1"
}

# settle makes a file match its copy in $scratch, or with -diff reports how it differs.
settle() {
	local tidied=$scratch/${1##*/}
	if [ ! -f "$tidied" ] || cmp -s "$1" "$tidied"; then
		return
	elif [ -n "$check" ]; then
		diff -u "$1" "$tidied" || true
		echo "$1 is not tidy; run \"make tidy\"" >&2
		exit 1
	fi
	cp "$tidied" "$1"
}

for module in "$@"; do
	module=${module%/}
	tidy "$module"
	settle "$module/go.mod"
	settle "$module/go.sum"
	cp go.work "$scratch"
	go work edit -use="./$module" "$scratch/go.work"
	[[ $module != cmd/* ]] || cover_commands "$scratch/go.work"
	settle go.work
done
