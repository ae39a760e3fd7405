package msistorage

import (
	"net/url"
	"strings"
)

// PackagePath returns the name of a package's blob. Like the other paths, it has the id and the
// version in lower case, and does not normalise the version.
func PackagePath(id, version string) string { return strings.ToLower(id+"."+version) + ".nupkg" }

// BackupPath returns the name of a package's backup. The hash is form-encoded, and its percent signs
// are part of the name.
func BackupPath(id, version, hash string) string {
	return "packages/" + folder(id, version) + "/" + url.QueryEscape(hash) + ".nupkg"
}

// PendingReadmePath returns the name of a readme that awaits validation. The extension brings its own dot.
func PendingReadmePath(id, version, extension string) string {
	return "pending/" + folder(id, version) + extension
}

// ActiveReadmePath returns the name of a published readme. The extension brings its own dot.
func ActiveReadmePath(id, version, extension string) string {
	return "active/" + folder(id, version) + extension
}

func folder(id, version string) string { return strings.ToLower(id + "/" + version) }
