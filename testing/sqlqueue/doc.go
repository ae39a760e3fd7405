// Package sqlqueue holds the integration tests of the queue on SQL Server. Run them with "make integration".
package sqlqueue
