// Runsuite runs the tests that need servers, and ends by listing what ran and what did not.
// It is "make integration". Its arguments go to go test.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const tag = "-tags=integration"

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "integration:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout io.Writer) error {
	packages, err := taggedPackages()
	if err != nil {
		return err
	}
	test := exec.Command("go", slices.Concat([]string{"test", "-json", "-count=1", "-timeout=20m", "-p=1", tag},
		args, packages)...)
	test.Stderr = os.Stderr
	events, err := test.StdoutPipe()
	if err != nil {
		return err
	}
	if err := test.Start(); err != nil {
		return err
	}
	return errors.Join(summarize(events, stdout), test.Wait())
}

// taggedPackages returns the packages that have more tests with the tag than without.
func taggedPackages() (packages []string, _ error) {
	list := func(tags string) ([]string, error) {
		cmd := exec.Command("go", "list", tags, "-f", "{{.ImportPath}} {{.TestGoFiles}} {{.XTestGoFiles}}",
			"github.com/jobmill/jobmill/testing/...")
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		return strings.Split(string(out), "\n"), err
	}
	with, withErr := list(tag)
	without, withoutErr := list("-tags=")
	for _, line := range with {
		if !slices.Contains(without, line) {
			packages = append(packages, strings.Fields(line)[0])
		}
	}
	return packages, errors.Join(withErr, withoutErr)
}
