package transport

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// stopTime is how long a child has to exit after its input closes, and again after SIGTERM.
const stopTime = time.Second

// Command is a program to run as an upstream.
type Command struct {
	Args []string
	// Env holds NAME=value pairs. Beyond them, the child gets only PATH and HOME.
	Env []string
	Dir string
	// Stderr, where set, is given each line that the child writes there.
	Stderr func(line string)
}

// child is a running command in a process group of its own, so that whatever it starts ends with it.
type child struct {
	pid                   int
	stdin, stdout, stderr *os.File
	// exited is closed once the child has been reaped and its group killed. Then status is set.
	exited chan struct{}
	status string
}

func startChild(command Command) (_ *child, err error) {
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	cmd.Dir, cmd.Env = command.Dir, []string{}
	for _, name := range []string{"PATH", "HOME"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Env = append(cmd.Env, command.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}

	// The pipes are not cmd's own, since Wait would close those before the last lines were read.
	stdin, toStdin, stdinErr := os.Pipe()
	fromStdout, stdout, stdoutErr := os.Pipe()
	fromStderr, stderr, stderrErr := os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	defer func() {
		if err != nil {
			closeAll(toStdin, fromStdout, fromStderr)
		}
	}()
	if err := errors.Join(stdinErr, stdoutErr, stderrErr); err != nil {
		return nil, err
	}
	cmd.Stdin, cmd.Stdout = stdin, stdout
	if command.Stderr != nil {
		cmd.Stderr = stderr
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}

	c := &child{pid: cmd.Process.Pid, stdin: toStdin, stdout: fromStdout, stderr: fromStderr, exited: make(chan struct{})}
	cancelKill, err := killOnExit(c.pid)
	go func() {
		_ = cmd.Wait() // the state says it all
		c.signal(syscall.SIGKILL)
		cancelKill()
		c.status = cmd.ProcessState.String()
		close(c.exited)
		// A process that has left the group may hold the pipes open for ever.
		deadline := time.Now().Add(stopTime)
		_, _ = c.stdout.SetReadDeadline(deadline), c.stderr.SetReadDeadline(deadline)
		c.stdin.Close()
	}()
	if err != nil {
		c.signal(syscall.SIGKILL)
		return nil, fmt.Errorf("tying the child's life to this process: %w", err)
	}
	return c, nil
}

// stop closes the child's input, then sends SIGTERM, then SIGKILL, and returns once it has exited.
func (c *child) stop() {
	c.stdin.Close()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-c.exited:
			return
		case <-time.After(stopTime):
			c.signal(signal)
		}
	}
	<-c.exited
}

func (c *child) signal(signal syscall.Signal) {
	_ = syscall.Kill(-c.pid, signal) // it fails only where the group has already gone
}

func closeAll(files ...io.Closer) {
	for _, file := range files {
		file.Close()
	}
}
