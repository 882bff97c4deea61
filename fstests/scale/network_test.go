package scale_test

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/buffer"
)

const (
	// mtu is large, so that passing packets through this process costs little.
	mtu         = 65000
	queueLength = 2048
	// lastAddressByte is where an IPv4 header tells our hosts apart.
	lastAddressByte = 19
	ownNamespace    = "/proc/thread-self/ns/net"
)

// network joins network namespaces that reach only each other. It carries their
// packets between tun devices and delays them, which needs no netem in the kernel.
type network struct {
	hosts []*host
	delay atomic.Int64 // Nanoseconds, one way.
}

type host struct {
	addr           string
	namespace, tun *os.File
	incoming       chan packet
}

type packet struct {
	data []byte
	due  time.Time
}

func newNetwork(b *testing.B, hosts int) *network {
	n := &network{}
	for i := range hosts {
		n.hosts = append(n.hosts, newHost(b, fmt.Sprint("198.18.0.", i+1)))
	}
	// A thread that sleeps in a system call must not keep the others from running.
	procs := runtime.GOMAXPROCS(2*hosts + 1)
	var readers, writers sync.WaitGroup
	for _, h := range n.hosts {
		readers.Go(func() { n.route(h) })
		writers.Go(h.deliver)
	}
	b.Cleanup(func() {
		for _, h := range n.hosts {
			h.tun.Close()
			h.namespace.Close()
		}
		readers.Wait()
		for _, h := range n.hosts {
			close(h.incoming)
		}
		writers.Wait()
		runtime.GOMAXPROCS(procs)
	})
	return n
}

func newHost(b *testing.B, addr string) *host {
	h := &host{addr: addr, incoming: make(chan packet, queueLength)}
	onThread(b, func() {
		require.NoError(b, unix.Unshare(unix.CLONE_NEWNET), "namespaces need root")
		var err error
		h.namespace, err = os.Open(ownNamespace)
		require.NoError(b, err)
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		require.NoError(b, err)
		device, err := unix.NewIfreq("tun0")
		require.NoError(b, err)
		device.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		require.NoError(b, unix.IoctlIfreq(fd, unix.TUNSETIFF, device))
		h.tun = os.NewFile(uintptr(fd), "tun")

		ip := exec.Command("ip", "-batch", "-")
		ip.Stdin = strings.NewReader(fmt.Sprintf("link set lo up\nlink set tun0 mtu %d up\naddress add %s/24 dev tun0\n", mtu, addr))
		output, err := ip.CombinedOutput()
		require.NoError(b, err, "%s", output)
	})
	return h
}

// onThread lets work change its thread's network namespace, and then changes it back.
func onThread(b *testing.B, work func()) {
	runtime.LockOSThread()
	home, err := os.Open(ownNamespace)
	require.NoError(b, err)
	defer func() {
		defer home.Close()
		require.NoError(b, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	work()
}

// run puts the sockets and processes that work makes on the host.
func (h *host) run(b *testing.B, work func()) {
	onThread(b, func() {
		require.NoError(b, unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET))
		work()
	})
}

// route passes a host's packets on until its device is closed.
func (n *network) route(from *host) {
	for {
		data := buffer.Get(mtu)
		size, err := from.tun.Read(data)
		if err != nil {
			return
		}
		const ipv4 = 4
		if to := int(data[lastAddressByte]) - 1; data[0]>>4 == ipv4 && to >= 0 && to < len(n.hosts) {
			n.hosts[to].incoming <- packet{data[:size], time.Now().Add(time.Duration(n.delay.Load()))}
		}
	}
}

func (h *host) deliver() {
	for p := range h.incoming {
		// An idle Go program's timers are a millisecond coarse.
		for wait := time.Until(p.due); wait > 0; wait = time.Until(p.due) {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(wait))), nil) // Only a signal ends it early.
		}
		_, _ = h.tun.Write(p.data) // A network may lose packets.
		buffer.Put(p.data)
	}
}
