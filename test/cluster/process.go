package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// patience bounds waits that take seconds on an idle machine, and far longer on a busy one.
const patience = 3 * time.Minute

// Process is a program that a Cluster started.
type Process struct {
	// Name labels the process in errors.
	Name string
	// LogFile receives its standard output and standard error.
	LogFile string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Run starts a program, found on PATH unless it is a path, that lives until it is stopped or the cluster is closed.
// It gets env and nothing else, so that no credential or proxy setting of the developer's can reach it.
func (c *Cluster) Run(name, program string, args, env []string) (*Process, error) {
	log, err := os.CreateTemp(c.Dir, name+"-*.log")
	if err != nil {
		return nil, fmt.Errorf("creating the log of %s: %w", name, err)
	}
	cmd := exec.Command(program, args...)
	cmd.Env = append([]string{}, env...) // nil would mean the parent's environment
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = c.Dir, log, log, dieWithParent()
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p := &Process{Name: name, LogFile: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ExitCode has the outcome
		close(p.exited)
	}()
	c.processes = append(c.processes, p)
	c.onClose(func() error { p.Kill(); return nil })
	return p, nil
}

// Processes returns every process started so far, oldest first.
func (c *Cluster) Processes() []*Process { return c.processes }

// PID is the operating system's ID of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process to end. The code is -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process without warning and waits until it has gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already ended
	<-p.exited
}

// Stop sends SIGTERM, as a kubelet would, and kills the process if it outlasts the grace period.
func (p *Process) Stop(grace time.Duration) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has already ended
	select {
	case <-p.exited:
	case <-time.After(grace):
		p.Kill()
	}
}

// Log returns what the process has written so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Tail returns the last lines of the log.
func (p *Process) Tail(lines int) string {
	all := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// Await polls until ready succeeds. It gives up at once if the process ends.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	var last error
	err := Poll(ctx, patience, func() bool {
		last = ready()
		return last == nil || p.Exited()
	})
	if last != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s", p.Name, errors.Join(last, err), p.Tail(15))
	}
	return nil
}

// Poll returns nil once holds is true, or an error when the timeout or the context ends first.
func Poll(ctx context.Context, timeout time.Duration, holds func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !holds() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for up to %s: %w", timeout, ctx.Err())
		case <-time.After(200 * time.Millisecond):
		}
	}
	return nil
}

// FreeAddress returns a loopback host:port that nothing was listening on a moment ago.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		err = listener.Close()
	}
	if err != nil {
		return "", fmt.Errorf("finding a free port: %w", err)
	}
	return listener.Addr().String(), nil
}

// WriteFile writes a private file in the cluster's directory and returns its path.
func (c *Cluster) WriteFile(name string, data []byte) (string, error) {
	path := filepath.Join(c.Dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return "", fmt.Errorf("writing %s: %w", name, err)
	}
	return path, nil
}
