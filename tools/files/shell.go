// Package files is the file commands, on the Go library. Each type holds the flags of
// one command, and its Run takes the operands. Both mean what they do in coreutils.
package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"syscall"
	"time"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/tools/progress"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/tree"
)

// windDown is how long an interrupted command gets to clean up. It may be stuck in a
// read of standard input, or in a write to standard output.
const windDown = time.Second

// Exit is an exit status whose reason has been printed, or needs no words.
type Exit int

// The last two are those that a shell gives a program that the signal ends.
const (
	ExitFailed      Exit = 1
	ExitInterrupted Exit = 128 + Exit(syscall.SIGINT)
	ExitBrokenPipe  Exit = 128 + Exit(syscall.SIGPIPE)
)

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Command is one of the file commands. An error that it returns ends it; one that
// concerns a single file goes to the Shell, and the command carries on.
type Command interface {
	Run(s *Shell, operands []string) error
}

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Shell is one run of a command.
type Shell struct {
	Streams
	ctx      context.Context
	stop     context.CancelCauseFunc
	client   *client.Client
	terminal bool
	bar      *progress.Bar
	accounts accounts

	// mu guards failed, and out in commands that work in parallel.
	mu     sync.Mutex
	out    *bufio.Writer
	failed bool
}

// Run runs a command to its end, or until ctx ends.
func Run(ctx context.Context, c *client.Client, streams Streams, command Command, operands []string) error {
	s := &Shell{Streams: streams, client: c, terminal: term.IsTerminal(streams.Out)}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	s.out = bufio.NewWriterSize(output{s}, 64<<10)
	done := make(chan error, 1)
	go func() {
		err := command.Run(s, operands)
		s.flush()
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-time.After(windDown):
		}
	}
	switch cause := context.Cause(s.ctx); {
	case ctx.Err() != nil:
		return ExitInterrupted
	case errors.Is(cause, syscall.EPIPE):
		return ExitBrokenPipe
	case cause != nil:
		return cause
	case err == nil && s.failed:
		return ExitFailed
	}
	return err
}

// output ends the command once standard output fails.
type output struct{ s *Shell }

func (o output) Write(p []byte) (int, error) {
	n, err := o.s.Out.Write(p)
	if err != nil {
		o.s.stop(fmt.Errorf("standard output: %w", tree.Cause(err)))
	}
	return n, err
}

func (s *Shell) flush() { _ = s.out.Flush() } // output has heard of a failure

// report prints a failure. After the end of the command, failures are only its echo.
func (s *Shell) report(err error) {
	if errors.Is(err, syscall.EPIPE) {
		s.stop(err)
	}
	if err == nil || s.ctx.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
	s.bar.Aside(func() {
		s.flush()
		fmt.Fprintln(s.Err, "dfs:", term.Clean(err.Error()))
	})
}

// fail reports the failure of one path, and whether there was one.
func (s *Shell) fail(name string, err error) bool {
	s.report(tree.Error(name, err))
	return err != nil
}

// each runs a command's work on one operand after another.
func (s *Shell) each(names []string, work func(name string) error) {
	for _, name := range names {
		if s.ctx.Err() == nil {
			s.fail(name, work(name))
		}
	}
}

// tell prints a line for -v. It is safe for concurrent use.
func (s *Shell) tell(verbose bool, format string, args ...any) {
	if !verbose {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.out, format+"\n", args...)
	if s.terminal {
		s.bar.Aside(s.flush)
	}
}

// shown is a name as standard output gets it: exact for a program, and escaped for a terminal.
func (s *Shell) shown(name string) string {
	if s.terminal {
		return term.Escape(name)
	}
	return name
}

func attrOf(info fs.FileInfo, err error) (*client.Attr, error) {
	if err != nil {
		return nil, err
	}
	attr := info.Sys().(*client.Attr)
	if attr.IsDir() {
		attr.Size = posix.DirSize
	}
	return attr, nil
}

func (s *Shell) stat(name string, follow bool) (*client.Attr, error) {
	if follow {
		return attrOf(s.client.Stat(s.ctx, name))
	}
	return attrOf(s.client.Lstat(s.ctx, name))
}

// withDir opens a directory, but not through a symbolic link unless the name ends in a slash.
func (s *Shell) withDir(name string, use func(*client.File) error) error {
	dir, err := s.client.OpenFile(s.ctx, name, syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(dir)
}

func (s *Shell) withFile(name string, use func(*client.File) error) error {
	f, err := s.client.Open(s.ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

// jsonList prints an array of any length, an element a line.
type jsonList struct {
	out   *bufio.Writer
	count int
}

func (l *jsonList) add(element any) {
	var line bytes.Buffer
	_ = term.JSONLine(&line, element) // Reports are plain data.
	opening := ",\n"
	if l.count++; l.count == 1 {
		opening = "[\n"
	}
	fmt.Fprintf(l.out, "%s%s", opening, bytes.TrimSpace(line.Bytes()))
}

func (l *jsonList) end() {
	if l.count == 0 {
		fmt.Fprintln(l.out, "[]")
	} else {
		fmt.Fprintln(l.out, "\n]")
	}
}

// list returns nil unless JSON is wanted. The function ends the list.
func (s *Shell) list(wanted bool) (*jsonList, func()) {
	if !wanted {
		return nil, func() {}
	}
	l := &jsonList{out: s.out}
	return l, l.end
}
