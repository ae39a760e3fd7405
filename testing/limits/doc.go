// Package limits shows that input past each limit of docs/limits.md is refused or cut, in a process
// whose memory is capped. The cap needs Linux.
package limits
