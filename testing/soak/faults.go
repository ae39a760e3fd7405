//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is one life of a child.
type process struct {
	role  string
	cmd   *exec.Cmd
	ended chan struct{}
}

func (d *driver) spawn(role string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	d.lives++
	const flowsInARun = 10_000
	orders, err := json.Marshal(part{
		Role: role, Life: d.lives, Seed: d.seed, Lease: d.lease, Plant: d.plant,
		Padding: d.padding, JobsForEachFlow: int64(max(d.jobs/flowsInARun, 1)),
	})
	if err != nil {
		return nil, err
	}
	p := &process{role: role, cmd: exec.Command(self), ended: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), databaseVariable+"="+d.childDatabase, roleVariable+"="+string(orders))
	p.cmd.Stderr, p.cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(p.ended)
		d.ledger.listen(output)
		if err := p.cmd.Wait(); p.cmd.ProcessState.Exited() {
			d.ledger.locked(func() { d.ledger.broken("a process ended by itself", err) })
		}
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // If it has ended by itself, the ledger knows.
	<-p.ended
}

// A roll of the dice chooses the first fault that it is below. Cuts are for a server, and full disks for SQLite.
const killBelow, freezeBelow, cutBelow, fullDiskBelow, rolls = 960, 975, 988, 995, 1000

// nextFault spreads the faults over the jobs, so that a slow machine does not spend all its time on them.
func (d *driver) nextFault(ctx context.Context, accepted int) error {
	switch crashes := d.done["crashes"]; {
	case crashes < d.crashes && accepted >= (crashes+1)*d.jobs/(d.crashes+1):
		return d.crashServer(ctx)
	case d.done["kills"]*d.jobs <= accepted*d.kills || accepted >= d.jobs:
		return d.fault(ctx)
	}
	return nil
}

// crashServer ends the server at once, and starts it again.
func (d *driver) crashServer(ctx context.Context) error {
	d.serverUp.Lock()
	defer d.serverUp.Unlock()
	d.done["crashes"]++
	if err := errors.Join(d.cluster.Crash(ctx), d.cluster.Start(ctx)); err != nil {
		return err
	}
	d.store.DB().SetMaxIdleConns(0) // That closes the connections which the crash has broken.
	d.store.DB().SetMaxIdleConns(2)
	return nil
}

// fault does one thing at random. One that lasts is undone later, so faults overlap.
func (d *driver) fault(ctx context.Context) (err error) {
	at := d.random.IntN(len(d.children))
	victim := d.children[at]
	span := time.Duration(d.random.Int64N(int64(2 * d.lease)))
	undo := func(name string, after time.Duration, action func()) {
		d.done[name]++
		d.undoing.Go(func() {
			time.Sleep(after)
			action()
		})
	}
	switch roll := d.random.IntN(rolls); {
	case roll < killBelow && victim.role == "elder":
	case roll < killBelow:
		victim.kill()
		d.done["kills"]++
		d.children[at], err = d.spawn(victim.role)
	case roll < freezeBelow:
		_ = victim.cmd.Process.Signal(syscall.SIGSTOP)
		undo("freezes", span, func() { _ = victim.cmd.Process.Signal(syscall.SIGCONT) })
	case d.proxy != nil && roll < cutBelow:
		undo("cuts", span, d.proxy.CutOff())
	case d.proxy != nil:
		undo("silences", 2*span, d.proxy.Swallow())
	case roll < fullDiskBelow:
		// No file can be written past its first byte, as on a full disk.
		var own unix.Rlimit
		if unix.Prlimit(victim.cmd.Process.Pid, unix.RLIMIT_FSIZE, nil, &own) == nil && own.Cur > 1 {
			_ = unix.Prlimit(victim.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: own.Max}, nil)
			undo("full disks", span/2, func() {
				if victim.cmd.Process.Signal(syscall.Signal(0)) == nil {
					_ = unix.Prlimit(victim.cmd.Process.Pid, unix.RLIMIT_FSIZE, &own, nil)
				}
			})
		}
	default:
		undo("held locks", 0, func() {
			if tx, err := d.store.DB().BeginTx(ctx, nil); err == nil {
				time.Sleep(span)
				_ = tx.Rollback()
			}
		})
	}
	return err
}
