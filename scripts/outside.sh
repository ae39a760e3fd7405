#!/usr/bin/env bash
# Uses the project as a stranger would: fresh modules fetch it from a scratch clone of the working tree,
# by the recipes in docs/installing.md, before and after "make release". This checkout gets no tag.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
prefix=github.com/jobmill/jobmill
needed="argparse cron host loop queue secretinject settings sqlitestore telemetry work"
sdks='github.com/Azure/|github.com/AzureAD/|go-mssqldb|google.golang.org/grpc|github.com/prometheus/|otel/exporters/'

scratch=$(mktemp -d)
clone=$scratch/clone
# Scratch tags must stay out of the real module cache. The path is fixed so that the build cache serves a second run.
modules=$checkout/bin/outside-modules
export GODEBUG=goindex=0 # The go command would remember an earlier run's imports for the same path and version.
forget_modules() { GOMODCACHE=$modules go clean -modcache; }
trap 'cd "$checkout"; forget_modules; rm -rf "$scratch"' EXIT
forget_modules

step() { echo "outside, at ${SECONDS}s: $*"; }

fail() {
	echo "outside: $*" >&2
	exit 1
}

# quietly shows a command's output only if it fails.
quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && fail "this failed: $*"; }; }

# prints fails unless a command succeeds and has the text in its output.
prints() {
	quietly "${@:2}"
	grep -qF -- "$1" "$scratch/log" || { cat "$scratch/log" >&2 && fail "\"${*:2}\" did not print $1"; }
}

# follow runs the first shell block under a heading of docs/installing.md.
follow() {
	local recipe
	recipe=$(awk -v heading="$1" '/^#+ / { here = substr($0, index($0, " ") + 1) == heading } code && /^```/ { exit } code; here && /^```sh/ { code = 1 }' "$clone/docs/installing.md")
	[ -n "$recipe" ] || fail "docs/installing.md has no recipe under \"$1\""
	quietly bash -euc "$recipe"
}

linked() { go version -m "$1" | awk '$1 == "dep" { print $2, $3 }'; }

# runs_lean builds the module in this directory, runs a job, and checks what it got, and at which version.
runs_lean() {
	quietly go build -o program .
	prints "$1" ./program -Once
	local got
	got=$(linked program | sed -nE "s|$prefix/modules/([a-z]+) .*|\1|p" | xargs)
	[ "$got" = "$needed" ] || fail "it links the modules \"$got\", and needs \"$needed\""
	got=$(sed -nE "/^(exclude|replace) \(/,/^\)/d; /^(exclude|replace) /d; s|.*$prefix/modules/([a-z]+) v.*|\1|p" go.mod | sort | xargs)
	[ "$got" = "$needed" ] || fail "its go.mod requires \"$got\", and needs \"$needed\""
	! { linked program && cat go.mod; } | grep -E "$sdks" || fail "it got an SDK that it did not ask for"
	! linked program | grep -F "$prefix/" | grep -vE " $2" || fail "those modules are not at $2"
}

fresh_module() {
	mkdir "$scratch/$1"
	cd "$scratch/$1"
	quietly go mod init "example.com/$1"
	cp "$clone/jobs/welcome/main.go" .
}

step "clone the working tree"
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_COUNT=4 \
	GIT_CONFIG_KEY_0=url.file://$clone.insteadOf GIT_CONFIG_VALUE_0=https://$prefix \
	GIT_CONFIG_KEY_1=user.name GIT_CONFIG_VALUE_1=scratch \
	GIT_CONFIG_KEY_2=user.email GIT_CONFIG_VALUE_2=scratch@example.invalid \
	GIT_CONFIG_KEY_3=safe.directory GIT_CONFIG_VALUE_3='*'
unset GOWORK GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
git init --quiet --initial-branch=main "$clone"
git ls-files -z --cached --others --exclude-standard | while IFS= read -rd '' file; do
	[ ! -e "$file" ] || printf '%s\0' "$file"
done | tar --null -T - -cf - | tar -C "$clone" -xf -
git -C "$clone" add --all
git -C "$clone" commit --quiet --message "The working tree"
# Real tags stay where they are: tagging afresh would hide a require that is stale.
tagged=$(git tag --list 'modules/*')
[ -z "$tagged" ] || git -C "$clone" fetch --quiet "$checkout" 'refs/tags/*:refs/tags/*'
export GOBIN=$scratch/bin GOPRIVATE=github.com/jobmill GIT_ALLOW_PROTOCOL=file

step "install the command from the clone, and run the job that it writes"
cd "$clone"
quietly go install ./cmd/jobmill
mv "$GOBIN/jobmill" "$scratch/jobmill-from-clone"
linked "$scratch/jobmill-from-clone" | grep -E "$sdks" >/dev/null || fail "the search for SDKs finds none in a program that has them"
quietly "$scratch/jobmill-from-clone" new "$scratch/on-clone"
cd "$scratch/on-clone"
runs_lean "hello, world" v

# From here on jobmill is fetched. Other modules come from the real cache, or failing that the usual proxy.
GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
export GOPROXY GOMODCACHE=$modules

export URL=file://$clone
step "follow the recipes for a git URL and for a clone"
fresh_module from-url
follow "From a git URL"
runs_lean ada@example.com v
fresh_module from-clone
rm go.mod
follow "From a clone"
runs_lean ada@example.com v

if [ -z "$tagged" ]; then
	step "before any tag"
	fresh_module untagged
	GIT_CONFIG_COUNT=0 GOPRIVATE= follow "Without replace lines" # The script must reach the URL by itself.
	runs_lean ada@example.com v0.0.0-
	quietly "$scratch/jobmill-from-clone" new "$scratch/on-main" --clone ""
	cd "$scratch/on-main"
	runs_lean "hello, world" v0.0.0-
fi

step "after make release"
quietly make -C "$clone" release VERSION=
release='v[0-9]+\.[0-9]+\.[0-9]+$'
if [ -z "$tagged" ]; then
	cd "$scratch/untagged"
	follow "Moving to the tags"
	runs_lean ada@example.com "$release"
fi
fresh_module tagged
follow "From tags"
runs_lean ada@example.com "$release"

step "go install the command"
follow "The command"
prints "version v" "$GOBIN/jobmill" --version
quietly "$GOBIN/jobmill" new "$scratch/on-tags"
cd "$scratch/on-tags"
runs_lean "hello, world" "$release"
prints '"succeeded":1' "$GOBIN/jobmill" stats --db jobs.db --json

step "a second release tags a changed module and then its dependents, and no other"
cd "$clone"
prints "No module has changed" scripts/release.sh
echo >>modules/loop/README.md
git commit --quiet --all --message "Change one module"
tags=$(scripts/release.sh 2>/dev/null | xargs)
version=${tags##*/}
[ "$tags" = "modules/loop/$version modules/host/$version" ] || fail "it tagged: $tags"
prints "modules/loop $version" git show "modules/host/$version:modules/host/go.mod"
step "passed"
