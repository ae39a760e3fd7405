package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

const roleVariable, stuck = "JOBMILL_BENCH_ROLE", "stuck"

// playChild is a worker in a process of its own. It prints 0 once it is ready, starts at a line of input,
// and at the end of its input prints how many jobs it ran. For each timed job it prints the wait.
// The first attempt of a stuck job never ends.
func playChild(ctx context.Context, _ string, args []string) error {
	slog.SetLogLoggerLevel(slog.LevelError)
	slots, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	d, err := openDatabase(ctx, args[0], queuebench.Workload{Slots: slots})
	if err != nil {
		return err
	}
	defer d.store.Close()
	var ran atomic.Int64
	worker, err := d.worker(shape{handler: func(ctx context.Context, m mail) error {
		if m.Sent != 0 {
			fmt.Println(time.Now().UnixNano() - m.Sent)
		}
		if m.To == stuck {
			if info, _ := queue.Current(ctx); info.Attempt == 1 {
				<-ctx.Done()
			}
		}
		return nil
	}}, &ran)
	if err != nil {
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

// child is the parent's end of playChild.
type child struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
}

func (d *database) newChild() (_ *child, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.CommandContext(d.ctx, self, d.store.Path(), strconv.Itoa(d.load.Slots))}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), roleVariable+"=worker"), os.Stderr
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
		return 0, errors.Join(errors.New("memory is measured only on Linux"), err)
	}
	kilobytes, err := strconv.ParseFloat(string(peak[1]), 64)
	return kilobytes * 1024 / 1e6, err
}
