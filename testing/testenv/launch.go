package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"

	"github.com/jobmill/jobmill/modules/work"
)

// freePorts returns distinct loopback ports that were free a moment ago.
func freePorts(n int) ([]string, error) {
	ports := make([]string, n)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		_, ports[i], _ = net.SplitHostPort(listener.Addr().String())
	}
	return ports, nil
}

// startProgram runs a server until the tests end. The context that it returns ends if the server does.
func (e *Env) startProgram(ctx context.Context, path string, env []string, args ...string) (context.Context, error) {
	dir, err := e.TempDir()
	if err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := exec.Command(path, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err := cmd.Wait()
		cancel(errors.Join(fmt.Errorf("%s exited, saying: %s", path, &output), err))
	}()
	e.onExit(func() error {
		_ = cmd.Process.Kill() // It may be gone already.
		<-exited
		return nil
	})
	return ctx, nil
}

// mayHaveDocker looks for signs of an engine, since testcontainers takes long to give up, and then panics.
func mayHaveDocker() bool {
	home, _ := os.UserHomeDir()
	return os.Getenv("DOCKER_HOST") != "" || runtime.GOOS == "windows" || slices.ContainsFunc([]string{
		"/var/run/docker.sock", filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "docker.sock"),
		filepath.Join(home, ".testcontainers.properties"),
		filepath.Join(home, ".docker", "run", "docker.sock"), filepath.Join(home, ".docker", "desktop", "docker.sock"),
		filepath.Join(home, ".docker", "contexts"),
	}, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// startContainer runs an image until the tests end. ports maps each of its ports to one on loopback.
func (e *Env) startContainer(ctx context.Context, ports map[string]string, request testcontainers.ContainerRequest) error {
	bindings := network.PortMap{}
	for inside, outside := range ports {
		request.ExposedPorts = append(request.ExposedPorts, inside+"/tcp")
		bindings[network.MustParsePort(inside+"/tcp")] = []network.PortBinding{
			{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: outside},
		}
	}
	request.HostConfigModifier = func(host *container.HostConfig) { host.PortBindings = bindings }
	err := work.Recover(func() error {
		started, err := testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{
			ContainerRequest: request, Started: true,
		})
		e.onExit(func() error { return testcontainers.TerminateContainer(started) })
		return err
	})
	if err != nil {
		return fmt.Errorf("start %s: %w", request.Image, err)
	}
	return nil
}
