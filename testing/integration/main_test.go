//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/testing/testenv"
)

var env = testenv.New()

func TestMain(m *testing.M) { os.Exit(env.Run(m)) }

// buildJobs builds both jobs once, and returns their directory.
var buildJobs = sync.OnceValues(func() (string, error) {
	dir, err := env.TempDir()
	if err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-o", dir, "./archivepackages", "./statusaggregator")
	build.Dir = "../../jobs"
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return dir, nil
})

// cloud is all that a deployed job finds around it, on loopback.
type cloud struct {
	t        *testing.T
	azurite  *testenv.Azurite
	storage  *msistorage.Clients // Signs in by key, for the test's own use.
	identity *testenv.Identity
	vault    *testenv.Vault
	trusted  string
}

func newCloud(t *testing.T, secrets map[string]string) *cloud {
	c := &cloud{
		t: t, azurite: env.Azurite(t), identity: testenv.StartIdentity(t), trusted: filepath.Join(t.TempDir(), "roots.pem"),
	}
	c.vault = testenv.StartVault(t, env.Certificate(t), c.identity, secrets)
	var roots []byte
	for _, file := range []string{env.Certificate(t).File, c.azurite.CertificateFile} {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		roots = append(roots, data...)
	}
	require.NoError(t, os.WriteFile(c.trusted, roots, 0o600))
	var err error
	c.storage, err = msistorage.New(msistorage.Config{Options: c.azurite.Cache.ClientOptions()})
	require.NoError(t, err)
	return c
}

func (c *cloud) keyed(account string) string {
	return c.azurite.ConnectionString(account, msistorage.EmulatorKey)
}

func (c *cloud) blobs(account string) *msistorage.Blobs {
	blobs, err := c.storage.Blobs(c.keyed(account))
	require.NoError(c.t, err)
	return blobs
}

func (c *cloud) upload(account, container, name, text string) {
	blobs := c.blobs(account)
	_, _ = blobs.CreateContainer(c.t.Context(), container, nil) // It may exist; if not, the upload says so.
	_, err := blobs.UploadBuffer(c.t.Context(), container, name, []byte(text), nil)
	require.NoError(c.t, err)
}

// download returns every blob of a container, by name.
func (c *cloud) download(account, container string) map[string]string {
	blobs, all := c.blobs(account), map[string]string{}
	for pager := blobs.NewListBlobsFlatPager(container, nil); pager.More(); {
		page, err := pager.NextPage(c.t.Context())
		if err != nil && strings.Contains(err.Error(), "ContainerNotFound") {
			break
		}
		require.NoError(c.t, err)
		for _, item := range page.Segment.BlobItems {
			data := make([]byte, *item.Properties.ContentLength)
			_, err := blobs.DownloadBuffer(c.t.Context(), container, *item.Name, data, nil)
			require.NoError(c.t, err)
			all[*item.Name] = string(data)
		}
	}
	return all
}

// run makes one pass of a job, as a process of its own, from the settings file that ships with it.
// Its environment has only the stand-ins' addresses, and variables, which must replace every other address in the file.
func (c *cloud) run(job string, variables []string, args ...string) (output string, exitCode int) {
	dir, err := buildJobs()
	require.NoError(c.t, err)
	args = append(args, "-Once", "-Configuration", filepath.Join("../../jobs", job, "settings.json"),
		"-CACertificatePath", c.trusted)
	cmd := exec.CommandContext(c.t.Context(), filepath.Join(dir, job), args...)
	cmd.Env = append(append(c.identity.Environ(), "KeyVault_VaultUrl="+c.vault.URL), variables...)
	out, err := cmd.CombinedOutput()
	require.NotNil(c.t, cmd.ProcessState, err)
	return string(out), cmd.ProcessState.ExitCode()
}

func (c *cloud) mustRun(job string, variables []string) string {
	output, code := c.run(job, variables)
	require.Zero(c.t, code, output)
	require.Contains(c.t, output, "Job Succeeded")
	return output
}

// audiences returns what the identity's tokens were asked for.
func (c *cloud) audiences() map[string]bool {
	asked := map[string]bool{}
	for _, grant := range c.identity.Grants() {
		asked[strings.TrimSuffix(grant.Audience, "/")+" "+grant.ClientID] = true
	}
	return asked
}
