//go:build !linux

// Command soak needs Linux, where one process can set another's limits.
package main

import "log"

func main() { log.Fatal("soak: it runs only on Linux") }
