#!/usr/bin/env bash
# Builds an archive of jobmill and filehash for each OS/ARCH given, with SHA256SUMS, in dist/.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

# Only a clean checkout of a tag of the command counts as a release.
version=$(git tag --points-at HEAD --list 'cmd/jobmill/v*' --sort=version:refname 2>/dev/null | tail -n 1) || true
version=${version##*/}
if [ -z "$version" ] || [ -n "$(git status --porcelain)" ]; then
	version=unreleased
fi

rm -rf dist
for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	name=jobmill_${version}_${os}_$arch
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "dist/$name/" ./cmd/jobmill ./jobs/filehash
	cp LICENSE "dist/$name"
	if [ "$os" = windows ]; then
		(cd dist && zip -qr "$name.zip" "$name")
	else
		tar -C dist -czf "dist/$name.tar.gz" "$name"
	fi
	rm -r "dist/$name"
done

cd dist
sha256=(sha256sum)
command -v sha256sum >/dev/null || sha256=(shasum -a 256)
"${sha256[@]}" jobmill_* | tee SHA256SUMS
