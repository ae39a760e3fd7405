package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// EnvChromium is the variable that names the browser's program, if it is not on the PATH under a usual name.
const EnvChromium = "JOBMILL_TEST_CHROMIUM"

// Browser is the path of a Chromium, which each test starts for itself.
type Browser string

func (b Browser) String() string { return "Chromium at " + string(b) }

// Chromium returns the browser, under the name "chromium".
func Chromium(t testing.TB) Browser {
	t.Helper()
	return Need(t, "chromium", func() (Browser, error) {
		names := []string{"chromium", "chromium-browser", "google-chrome"}
		if name := os.Getenv(EnvChromium); name != "" {
			names = []string{name}
		}
		for _, name := range names {
			if path, err := exec.LookPath(name); err == nil {
				return Browser(path), nil
			}
		}
		return "", fmt.Errorf("found none of %q; install Chromium (on Debian, the package chromium), "+
			"or set %s to its path", names, EnvChromium)
	})
}
