package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/work"
)

const childVariable, stuck = "JOBMILL_BENCH_CHILD", "stuck"

// part is what a child is to do. It gets that as JSON, in childVariable.
type part struct {
	location
	Slots   int
	Waiters int // How many callers wait for jobs meanwhile.
}

// playChild is a worker in a process of its own. It prints 0 once it is ready, starts at a line of input,
// and at the end of its input prints how many jobs it ran. For each timed job it prints the wait.
// The first attempt of a stuck job never ends.
func playChild(ctx context.Context, encoded string) error {
	var p part
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return err
	}
	d, err := openDatabase(ctx, p.location, queuebench.Workload{Slots: p.Slots})
	if err != nil {
		return err
	}
	defer d.store.Close()
	var ran atomic.Int64
	worker, err := d.worker(shape{handler: func(ctx context.Context, m mail) error {
		if m.Sent != 0 {
			fmt.Println(time.Now().UnixNano() - m.Sent)
		}
		if m.To == stuck && work.Attempt(ctx) == 1 {
			<-ctx.Done()
		}
		return nil
	}}, &ran)
	if err := errors.Join(err, d.startWaiters(p.Waiters)); err != nil {
		return err
	}
	fmt.Println(0)
	input := bufio.NewReader(os.Stdin)
	if _, err := input.ReadString('\n'); err != nil {
		return err
	}
	err = queuebench.While(ctx, worker, func(context.Context) error {
		_, err := io.Copy(io.Discard, input)
		return err
	})
	fmt.Println(ran.Load())
	return err
}

// startWaiters starts callers that each wait for a job of their own, until the process ends.
func (d *database) startWaiters(callers int) error {
	receipts, err := sendMail.EnqueueMany(d.ctx, d.q, make([]mail, callers), queue.After(day))
	for _, receipt := range receipts {
		go func() { _, _ = queue.Await[any](d.ctx, d.q, receipt.ID) }()
	}
	return err
}

// child is the parent's end of playChild.
type child struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
}

func (d *database) newChild(p part) (_ *child, err error) {
	p.Kind, p.Address, p.Schema, p.Slots = d.location.Kind, d.location.Address, d.location.Schema, d.load.Slots
	self, selfErr := os.Executable()
	encoded, encodeErr := json.Marshal(p)
	if err := errors.Join(selfErr, encodeErr); err != nil {
		return nil, err
	}
	c := &child{cmd: exec.CommandContext(d.ctx, self)}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), childVariable+"="+string(encoded)), os.Stderr
	output, outputErr := c.cmd.StdoutPipe()
	c.input, err = c.cmd.StdinPipe()
	if err := errors.Join(err, outputErr, c.cmd.Start()); err != nil {
		return nil, err
	}
	c.output = bufio.NewReader(output)
	_, err = c.next()
	return c, err
}

func (c *child) next() (number int64, err error) {
	_, err = fmt.Fscanln(c.output, &number)
	return number, err
}

func (c *child) start() error {
	_, err := fmt.Fprintln(c.input)
	return err
}

// stop returns how many jobs the child ran.
func (c *child) stop() (int64, error) {
	c.input.Close()
	ran, err := c.next()
	return ran, errors.Join(err, c.cmd.Wait())
}

// peakMegabytes reads Linux's account of the child's resident memory.
func (c *child) peakMegabytes() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.cmd.Process.Pid))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if peak == nil {
		return 0, errors.Join(fmt.Errorf("%w: memory is measured only on Linux", errSkipped), err)
	}
	kilobytes, err := strconv.ParseFloat(string(peak[1]), 64)
	return kilobytes * 1024 / 1e6, err
}

// processorTime reads Linux's account of the time that the child's threads have run.
func (c *child) processorTime() (total time.Duration, _ error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", c.cmd.Process.Pid))
	if len(threads) == 0 {
		return 0, fmt.Errorf("%w: processor time is measured only on Linux", errSkipped)
	}
	for _, path := range threads {
		var nanoseconds int64
		stat, err := os.ReadFile(path)
		if err == nil {
			_, err = fmt.Sscan(string(stat), &nanoseconds)
		}
		if err != nil {
			return 0, err
		}
		total += time.Duration(nanoseconds)
	}
	return total, nil
}
