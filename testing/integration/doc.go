// Package integration tests the SQL, storage and flag modules, and the jobs built on them, against real
// servers. Its tests carry the build tag integration: run them with "make integration".
package integration
