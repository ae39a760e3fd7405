package main

func interfaceCases() []benchCase { return nil }
