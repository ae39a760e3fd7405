package testenv

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/testcontainers/testcontainers-go"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/msistorage"
)

const azuriteImage = "mcr.microsoft.com/azure-storage/azurite:latest"

// Azurite's accounts. Both have the key [msistorage.EmulatorKey].
const (
	FirstAccount  = msistorage.EmulatorAccount
	SecondAccount = "devstoreaccount2"
)

// Azurite is the storage emulator, over HTTPS, taking keys and the tokens of an [Identity].
type Azurite struct {
	CertificateFile string
	Cache           *credential.Cache // Its HTTP client trusts the certificate.

	blobs, tables, origin string
}

func (a *Azurite) String() string { return "Azurite, " + a.origin }

// Azurite returns the storage emulator. Its name in [EnvLeaveOut] is azurite.
func (e *Env) Azurite(t testing.TB) *Azurite {
	t.Helper()
	return Need(t, "azurite", e.azurite)
}

// BlobURL returns an account's blob endpoint.
func (a *Azurite) BlobURL(account string) string { return a.blobs + "/" + account }

// TableURL returns an account's table endpoint.
func (a *Azurite) TableURL(account string) string { return a.tables + "/" + account }

// ConnectionString returns an account's connection string, with key.
func (a *Azurite) ConnectionString(account, key string) string {
	return fmt.Sprintf("AccountName=%s;BlobEndpoint=%s;TableEndpoint=%s;AccountKey=%s", account, a.BlobURL(account),
		a.TableURL(account), key)
}

func (e *Env) findAzurite(ctx context.Context) (_ *Azurite, err error) {
	a := &Azurite{origin: "from " + EnvAzurite}
	given := strings.Split(os.Getenv(EnvAzurite), ",")
	switch {
	case len(given) == 3:
		a.blobs, a.tables, a.CertificateFile = given[0], given[1], given[2]
	case given[0] != "":
		return nil, fmt.Errorf("%s must be like https://127.0.0.1:10000,https://127.0.0.1:10002,/path/cert.pem", EnvAzurite)
	default:
		ctx, err = e.startAzurite(ctx, a)
		if err != nil {
			return nil, err
		}
	}
	roots, err := credential.LoadRootCAs(a.CertificateFile)
	if err != nil {
		return nil, err
	}
	a.Cache = credential.New(credential.Config{RootCAs: roots, Getenv: func(string) string { return "" }})
	ready := func(ctx context.Context) error {
		for _, url := range []string{a.blobs, a.tables} {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
			if err != nil {
				return err
			}
			response, err := a.Cache.HTTPClient().Do(request)
			if err != nil {
				return err
			}
			response.Body.Close()
		}
		return nil
	}
	if len(given) == 3 {
		return a, ready(ctx)
	}
	return a, await(ctx, ready)
}

func (e *Env) startAzurite(ctx context.Context, a *Azurite) (context.Context, error) {
	certificate, err := e.certificate()
	if err != nil {
		return nil, err
	}
	a.CertificateFile = certificate.File
	accounts := FirstAccount + ":" + msistorage.EmulatorKey + ";" + SecondAccount + ":" + msistorage.EmulatorKey
	args := func(host, cert, key string, ports []string) []string {
		return []string{
			"--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent", "--oauth", "basic",
			"--cert", cert, "--key", key,
			"--blobHost", host, "--blobPort", ports[0], "--tableHost", host, "--tablePort", ports[1], "--queueHost",
			"127.0.0.1", "--queuePort", ports[2],
		}
	}
	// Azurite checks a copy's source by calling the source's URL: it must trust its own certificate,
	// and have the same port in a container as outside.
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	a.blobs, a.tables = "https://127.0.0.1:"+ports[0], "https://127.0.0.1:"+ports[1]
	if program, err := exec.LookPath("azurite"); err == nil {
		a.origin = "from the PATH"
		env := []string{"AZURITE_ACCOUNTS=" + accounts, "NODE_EXTRA_CA_CERTS=" + certificate.File}
		return e.startProgram(ctx, program, env, args("127.0.0.1", certificate.File, certificate.KeyFile, ports)...)
	}
	if !mayHaveDocker() {
		return nil, fmt.Errorf("none was found; run npm install --global azurite, set %s, or start Docker", EnvAzurite)
	}
	a.origin = "in a container"
	return ctx, e.startContainer(ctx, map[string]string{ports[0]: ports[0], ports[1]: ports[1]},
		testcontainers.ContainerRequest{
			Image: azuriteImage, Cmd: append([]string{"azurite"}, args("0.0.0.0", "/cert.pem", "/key.pem", ports)...),
			Env: map[string]string{"AZURITE_ACCOUNTS": accounts, "NODE_EXTRA_CA_CERTS": "/cert.pem"},
			Files: []testcontainers.ContainerFile{
				{HostFilePath: certificate.File, ContainerFilePath: "/cert.pem", FileMode: 0o644},
				{HostFilePath: certificate.KeyFile, ContainerFilePath: "/key.pem", FileMode: 0o644},
			},
		})
}
