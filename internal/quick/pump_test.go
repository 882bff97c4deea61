package quick

import (
	"context"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const testPatience = 20 * time.Second

// The tests poll on a machine with one processor too.
func TestMain(m *testing.M) {
	SpareProcessor = true
	m.Run()
}

type lone struct{ context.Context }

func (lone) Alone() (fd int, alone bool) { return -1, true }

func connected(t *testing.T) (near, far *Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { dialled.Close() })
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { accepted.Close() })
	return unwrap(Wrap(dialled)), unwrap(Wrap(accepted))
}

func TestAnswersAreReadWhileACallerWaitsToSend(t *testing.T) {
	near, far := connected(t)
	for _, c := range []*Conn{near, far} {
		require.NoError(t, c.SetReadBuffer(128<<10))
		require.NoError(t, c.SetWriteBuffer(128<<10))
		require.NoError(t, c.SetDeadline(time.Now().Add(testPatience)))
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer near.Close()
	// Like the master, the peer reads no further while its answers are not taken.
	running.Go(func() { _, _ = io.Copy(struct{ io.Writer }{far}, struct{ io.Reader }{far}) })

	request, room := make([]byte, 4<<20), make([]byte, 64<<10)
	missing, ended := len(request), make(chan error, 1)
	pump := NewPump(near, func() error {
		n, err := near.Read(room)
		if missing -= n; missing == 0 {
			return io.EOF
		}
		return err
	})
	var err error
	pump.Attend(lone{t.Context()}, func() {
		running.Go(func() { ended <- pump.Run(func() error { return os.ErrDeadlineExceeded }) })
		_, err = near.Write(request)
	}, nil)
	require.NoError(t, err)
	require.ErrorIs(t, <-ended, io.EOF)
	require.Zero(t, missing)
}

func TestOthersAnswersDoNotKeepACaller(t *testing.T) {
	for _, answered := range []bool{false, true} {
		near, far := connected(t)
		_, err := far.Write([]byte("never read"))
		require.NoError(t, err)
		done := make(chan struct{})
		if answered {
			close(done)
		}
		var left atomic.Bool
		giveUp := time.Now().Add(testPatience)
		pump := NewPump(near, func() error {
			switch {
			case left.Load():
				return io.EOF
			case time.Now().After(giveUp):
				return io.ErrNoProgress
			}
			return nil
		})
		pump.Attend(lone{t.Context()}, func() {}, done)
		left.Store(true)
		require.ErrorIs(t, pump.Run(nil), io.EOF)
	}
}
