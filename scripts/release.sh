#!/usr/bin/env bash
# Tags each module that has changed since its last tag, and each that requires one of those, in dependency
# order. It first commits the raised requires. It pushes nothing.
# Usage: release.sh [VERSION]. The default is the patch after the highest tag, or v0.1.0.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=github.com/jobmill/jobmill

fail() {
	echo "release: $*" >&2
	exit 1
}

# requires prints the directories of the siblings that a module requires.
requires() { sed -nE "s|.*$prefix/(modules/[^ ]+) v.*|\1|p" "$1/go.mod"; }

# highest prints the highest of the versions on stdin.
highest() { sort -t. -k1,1 -k2,2n -k3,3n | tail -n 1; }

versions() { git tag --list "$@" | sed -nE 's|.*/(v[0-9]+\.[0-9]+\.[0-9]+)$|\1|p'; }

[ -z "$(git status --porcelain)" ] || fail "there are uncommitted changes; commit them first"
[ "$(git rev-parse --is-shallow-repository)" = false ] || fail "a shallow clone may lack earlier tags; run git fetch --unshallow --tags"

latest=$(versions 'modules/*' 'cmd/*' | highest)
next=v0.1.0
[ -z "$latest" ] || next=${latest%.*}.$((${latest##*.} + 1))
version=${1:-$next}
[[ $version =~ ^v[01](\.(0|[1-9][0-9]*)){2}$ ]] || fail "VERSION must look like $next; from v2 on, the module paths must change first"

order=$(for file in modules/*/go.mod cmd/*/go.mod; do
	module=${file%/go.mod}
	echo "$module $module"
	requires "$module" | sed "s|$| $module|"
done | tsort) || fail "the modules require each other in a cycle"

released=" "
for module in $order; do
	last=$(versions "$module/v*" | highest)
	changed=
	{ [ -n "$last" ] && git diff --quiet "$module/$last" HEAD -- "$module"; } || changed=yes
	for sibling in $(requires "$module"); do
		[[ $released != *" $sibling "* ]] || changed=yes
	done
	[ -n "$changed" ] || continue
	if [ "$last" = "$version" ] || [ "$(printf '%s\n' "$last" "$version" | highest)" != "$version" ]; then
		fail "$module is at $last already, and a tag must never move; choose a higher VERSION"
	fi
	released+="$module "
done
if [ "$released" = " " ]; then
	echo "No module has changed since its last tag."
	exit
fi

# Replaces hide a stale require here, but a consumer gets the version that is written.
raise=
for module in $released; do
	raise+="s|($prefix/$module) v[^ ]+|\\1 $version|;"
done
for file in go.work $(git ls-files '*go.mod'); do
	sed -i.bak -E "$raise" "$file" && rm "$file.bak"
done
git diff --quiet || git commit --quiet --all --message "Release $version" --message "Require the modules at the version that is being tagged."

for module in $released; do
	git tag --annotate --message "$module $version" "$module/$version"
	echo "$module/$version"
done
echo "Nothing is pushed yet. To publish: git push --atomic --follow-tags origin HEAD" >&2
