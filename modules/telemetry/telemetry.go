// Package telemetry gives a job its logs, traces, metrics and heartbeat, with secrets masked.
package telemetry
