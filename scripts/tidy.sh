#!/usr/bin/env bash
# Tidies the given module directories (default: all) and adds them to go.work.
# Each sibling that a module needs is required at one version, with a relative replace,
# so that the module also builds with GOWORK=off before any tag exists.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=github.com/jobmill/jobmill
version=v0.1.0

siblings=(modules/*/go.mod)
siblings=("${siblings[@]%/go.mod}")
[ $# -gt 0 ] || set -- "${siblings[@]}" jobs testing

tidy() (
	cd "$1"
	export GOWORK=off
	local replaces=() unused=() sibling path
	for sibling in "${siblings[@]}"; do
		case $1 in
		"$sibling") continue ;;
		modules/*) path=../${sibling#modules/} ;;
		*) path=../$sibling ;;
		esac
		replaces+=("-replace=$prefix/$sibling=$path")
	done
	go mod edit -fmt "${replaces[@]}"
	go mod tidy
	sed -i.bak "s/ v0.0.0-00010101000000-000000000000/ $version/" go.mod && rm go.mod.bak
	for sibling in "${siblings[@]}"; do
		grep -qF "$prefix/$sibling $version" go.mod || unused+=("-dropreplace=$prefix/$sibling")
	done
	go mod edit -fmt "${unused[@]}"
)

for module in "$@"; do
	module=${module%/}
	tidy "$module"
	go work use "./$module"
done
