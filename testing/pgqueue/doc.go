// Package pgqueue tests the queue on a PostgreSQL server. Run it with "make integration".
package pgqueue
