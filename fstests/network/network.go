// Package network makes hosts for tests: network namespaces that reach only each other.
package network

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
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

// Network carries its hosts' packets between tun devices. So it can delay and drop
// them with neither netem nor a firewall in the kernel.
type Network struct {
	Hosts []*Host
	delay atomic.Int64 // Nanoseconds, one way.
}

// Host is a namespace with one address.
type Host struct {
	Addr           string
	namespace, tun *os.File
	incoming       chan packet
	// cuts counts, for each host by index, the cuts that drop our packets to it.
	cuts  []atomic.Int32
	index int
}

type packet struct {
	data []byte
	due  time.Time
}

// New needs root. The hosts last until the test ends.
func New(t testing.TB, hosts int) *Network {
	n := &Network{}
	for i := range hosts {
		h := newHost(t, fmt.Sprint("198.18.0.", i+1))
		h.index, h.cuts = i, make([]atomic.Int32, hosts)
		n.Hosts = append(n.Hosts, h)
	}
	var readers, writers sync.WaitGroup
	for _, h := range n.Hosts {
		readers.Go(func() { n.route(h) })
		writers.Go(h.deliver)
	}
	t.Cleanup(func() {
		for _, h := range n.Hosts {
			h.tun.Close()
			h.namespace.Close()
		}
		readers.Wait()
		for _, h := range n.Hosts {
			close(h.incoming)
		}
		writers.Wait()
	})
	return n
}

// SetDelay sets the time that a packet takes, one way.
func (n *Network) SetDelay(delay time.Duration) { n.delay.Store(int64(delay)) }

// Cut silently drops the packets from some hosts to others, until mend is called.
// Cuts may overlap.
func Cut(from, to []*Host) (mend func()) {
	count := func(change int32) {
		for _, sender := range from {
			for _, receiver := range to {
				sender.cuts[receiver.index].Add(change)
			}
		}
	}
	count(1)
	return sync.OnceFunc(func() { count(-1) })
}

// Split cuts both ways between a group and all other hosts.
func (n *Network) Split(group ...*Host) (mend func()) {
	rest := slices.DeleteFunc(slices.Clone(n.Hosts), func(h *Host) bool { return slices.Contains(group, h) })
	mendOut, mendIn := Cut(group, rest), Cut(rest, group)
	return func() {
		mendOut()
		mendIn()
	}
}

func newHost(t testing.TB, addr string) *Host {
	h := &Host{Addr: addr, incoming: make(chan packet, queueLength)}
	onThread(t, func() {
		require.NoError(t, unix.Unshare(unix.CLONE_NEWNET), "namespaces need root")
		var err error
		h.namespace, err = os.Open(ownNamespace)
		require.NoError(t, err)
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		require.NoError(t, err)
		device, err := unix.NewIfreq("tun0")
		require.NoError(t, err)
		device.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		require.NoError(t, unix.IoctlIfreq(fd, unix.TUNSETIFF, device))
		h.tun = os.NewFile(uintptr(fd), "tun")

		ip := exec.Command("ip", "-batch", "-")
		ip.Stdin = strings.NewReader(fmt.Sprintf("link set lo up\nlink set tun0 mtu %d up\naddress add %s/24 dev tun0\n", mtu, addr))
		output, err := ip.CombinedOutput()
		require.NoError(t, err, "%s", output)
	})
	return h
}

// onThread lets work change its thread's network namespace, and then changes it back.
func onThread(t testing.TB, work func()) {
	runtime.LockOSThread()
	home, err := os.Open(ownNamespace)
	require.NoError(t, err)
	defer func() {
		defer home.Close()
		require.NoError(t, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
		runtime.UnlockOSThread()
	}()
	work()
}

// Run puts the sockets and processes that work makes on the host.
func (h *Host) Run(t testing.TB, work func()) {
	onThread(t, func() {
		require.NoError(t, unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET))
		work()
	})
}

// route passes a host's packets on until its device is closed.
func (n *Network) route(from *Host) {
	for {
		data := buffer.Get(mtu)
		size, err := from.tun.Read(data)
		if err != nil {
			return
		}
		const ipv4 = 4
		if to := int(data[lastAddressByte]) - 1; data[0]>>4 == ipv4 && to >= 0 && to < len(n.Hosts) && from.cuts[to].Load() == 0 {
			n.Hosts[to].incoming <- packet{data[:size], time.Now().Add(time.Duration(n.delay.Load()))}
		}
	}
}

func (h *Host) deliver() {
	for p := range h.incoming {
		// An idle Go program's timers are a millisecond coarse.
		for wait := time.Until(p.due); wait > 0; wait = time.Until(p.due) {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(wait))), nil) // Only a signal ends it early.
		}
		_, _ = h.tun.Write(p.data) // A network may lose packets.
		buffer.Put(p.data)
	}
}
