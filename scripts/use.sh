#!/usr/bin/env bash
# Makes the Go module in the current directory use jobmill, and creates that module if there is none.
#
#   use.sh          builds against the clone that holds this script, through replace lines
#   use.sh URL      pins the latest commit of the git repository at URL, with no replace line
#   use.sh --tags   moves to the latest tagged release
#
# Each form undoes the others. See docs/installing.md.
set -euo pipefail
repository=github.com/jobmill/jobmill
first_version=v0.1.0 # The modules require each other at this version, which Go cannot fetch before it is tagged.
clone=$(cd "$(dirname "$0")/.." && pwd -P)
here=$(pwd -P)
source=${1:-}
export GOWORK=off

fail() {
	echo "use.sh: $*" >&2
	exit 1
}

[[ $# -le 1 && ($source != -* || $source = --tags) ]] || fail "give no argument, a git URL, or --tags"
[[ $here != "$clone" ]] || fail "run it in the directory of your own module, and not in jobmill's"

# path_to_clone is relative if the clone is inside the module or beside it, so that go.mod works on other machines too.
path_to_clone() {
	case $clone in
	"$here"/*) echo "./${clone#"$here"/}" ;;
	"${here%/*}"/*) echo "../${clone#"${here%/*}"/}" ;;
	*) cygpath -m "$clone" 2>/dev/null || echo "$clone" ;; # On Windows, Go needs the drive's letter.
	esac
}

# fetch_from makes the go command take jobmill from a URL, for this run alone.
fetch_from() {
	local count=${GIT_CONFIG_COUNT:-0}
	export "GIT_CONFIG_KEY_$count=url.$1.insteadOf" "GIT_CONFIG_VALUE_$count=https://$repository"
	export GIT_CONFIG_COUNT=$((count + 1))
	GOPRIVATE=$repository,$(go env GOPRIVATE)
	export GOPRIVATE GIT_ALLOW_PROTOCOL=${GIT_ALLOW_PROTOCOL:-file:git:ssh:https}
}

version=
if [[ $source = --tags ]]; then
	version=latest
elif [[ -n $source ]]; then
	[[ ! -d $source ]] || source=file://$(cd "$source" && pwd -P)
	version=$(git ls-remote "$source" HEAD | cut -f 1)
	[[ -n $version ]] || fail "that repository has no commit"
	fetch_from "$source"
fi

if [[ ! -f go.mod ]]; then
	# Go's advice to tidy the new module is dropped, since this script ends by doing that.
	go mod init "example.com/$(basename "$here")" 2>&1 | sed '/to add module requirements/d; /go mod tidy$/d' >&2
fi
path=$(path_to_clone)
edits=() required=()
for file in "$clone"/modules/*/go.mod; do
	name=$(basename "$(dirname "$file")")
	module=$repository/modules/$name
	edits+=("-dropreplace=$module" "-dropexclude=$module@$first_version" "-droprequire=$module")
	case $version in
	"") edits+=("-replace=$module=$path/modules/$name" "-require=$module@$first_version") ;;
	latest) ;;
	*) edits+=("-exclude=$module@$first_version") ;;
	esac
	if [[ -n $version ]] && grep -rqsE --include='*.go' --exclude-dir="$(basename "$clone")" "\"${module}[/\"]" .; then
		required+=("$module@$version")
	fi
done

# A failure leaves go.mod as it was.
before=$(cat go.mod)
trap '[[ $? = 0 ]] || echo "$before" >go.mod' EXIT
go mod edit "${edits[@]}"
[[ ${#required[@]} = 0 ]] || go get "${required[@]}"
go mod tidy
